import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import compendium
from compendium.spec import blobs
from compendium.spec.files import File
from compendium.store.dataset import Dataset
from tests.support.files import store, sums, table


@pytest.mark.parametrize("test", [None, 0.25])
def test_a_mix_is_the_same_however_its_rows_are_cut_up(tmp_path, monkeypatch, test):
    tasks = sums(tmp_path, 40)
    compendium.mix(tasks, output=tmp_path / "whole", size=30, test=test)
    monkeypatch.setattr("compendium.curation.mixing.SHARD_ROWS", 7)
    monkeypatch.setattr("compendium.store.tables.GROUP_ROWS", 3)
    compendium.mix(tasks, output=tmp_path / "cut", size=30, test=test)
    for split in ("train", "test") if test else ("",):
        whole, cut = (list(Dataset.open(tmp_path / name / split).specs()) for name in ("whole", "cut"))
        assert whole and whole == cut


def test_a_mix_keeps_the_large_files_of_the_tasks_that_it_takes(tmp_path):
    specs = []
    for number, spec in enumerate(Dataset.open(sums(tmp_path, 4)).specs()):
        file = File.of("data.bin", random.Random(number).randbytes(blobs.EMBEDDED_BYTES + 1))
        if number % 2:
            check = spec.private.checks[0].model_copy(update={"files": (file,)})
            specs.append(spec.model_copy(update={"private": spec.private.model_copy(update={"checks": (check,)})}))
        else:
            specs.append(spec.model_copy(update={"steps": (spec.steps[0].model_copy(update={"files": (file,)}),)}))
    compendium.mix(store(tmp_path / "large", specs), output=tmp_path / "mix", size=3)
    needed = {file.sha256 for spec in Dataset.open(tmp_path / "mix").specs() for file in spec.files()}
    assert len(needed) == 3
    assert {path.name for path in (tmp_path / "mix" / "files").iterdir()} == needed


@pytest.mark.parametrize("copied", [False, True])
def test_digests_are_worked_out_again_for_rows_that_another_tool_changed(tmp_path, copied):
    shard = (tasks := sums(tmp_path, 3)) / "specs" / "part-00000.parquet"
    before = pq.read_table(shard)
    rows = before.to_pylist()
    for row in rows:
        row["steps"][0]["instructions"] += " Be exact."
    pq.write_table(pa.Table.from_pylist(rows, before.schema), shard, compression="zstd")
    right = [spec.digest for spec in Dataset.open(tasks).specs()]
    assert right != [row["digest"] for row in rows]
    if copied:
        compendium.publish(tasks, tasks := tmp_path / "published", harbor=False)
    compendium.mix(tasks, output=tmp_path / "mixed", shuffle=False)
    assert [row["digest"] for row in table(tmp_path / "mixed", "specs")] == right
    compendium.run(tasks, tmp_path / "run", agent="oracle")
    assert [row["task_digest"] for row in table(tmp_path / "run")] == right
