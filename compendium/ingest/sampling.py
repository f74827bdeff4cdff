"""`compendium sample`: the same few rows of many corpora, and a ledger of what became of each."""

import math
import os
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from compendium.errors import CompendiumError, require_positive
from compendium.ingest.cells import slug
from compendium.ingest.engine import Converter, Importer
from compendium.ingest.hub import Corpus, is_on_hub
from compendium.ingest.importing import DEFERRED, files_of, prepared
from compendium.ingest.provenance import Provenance
from compendium.ingest.readers import Layout, Row
from compendium.ingest.readers.rows import row_of
from compendium.ingest.recognition import AUTO, LIKELY_FILES, recognised
from compendium.ingest.sources import SourceFile
from compendium.ingest.viewer import viewed
from compendium.progress import progress_bar
from compendium.spec.task import Rejection, TaskSpec
from compendium.store.dataset import DatasetWriter
from compendium.store.location import Location, PathLike, without_secrets
from compendium.store.output import LEDGER, staged

_COLUMNS = "corpus", "revision", "config", "split", "row", "via", "importer", "outcome", "reason", "detail", "task_id"
_LEDGER = pa.schema([(name, pa.int64() if name == "row" else pa.string()) for name in _COLUMNS])

Picked = dict[int, tuple[SourceFile, Row]]


def _picks(rows: int, seed: int) -> Iterator[tuple[int, int]]:
    """Li's reservoir sampling, as each offset and the slot that it takes. It need not know how many rows there are."""
    yield from ((offset, offset) for offset in range(rows))
    chance, offset, weight = random.Random(seed).random, rows - 1, 1.0
    while True:
        weight *= (1 - chance()) ** (1 / rows)
        offset += int(math.log(1 - chance()) / math.log1p(-weight)) + 1
        yield offset, int(chance() * rows)


def offsets(total: int, rows: int, seed: int) -> list[int]:
    slots = {slot: offset for offset, slot in takewhile(lambda pick: pick[0] < total, _picks(rows, seed))}
    return sorted(slots.values())


def _from_files(files: Iterator[SourceFile], engine: Importer, rows: int, seed: int) -> Picked:
    picks, slots, offset = _picks(rows, seed), {}, 0
    wanted, slot = next(picks)
    for file in files:
        file = file if file.origin else replace(file, origin={"revision": f"sha256:{file.sha256()}"})
        for row in engine.rows(file):
            if offset == wanted:
                slots[slot] = offset, (file, row._replace(where=f"{file.name}, {row.where}"))
                wanted, slot = next(picks)
            offset += 1
    return dict(sorted(slots.values(), key=lambda pair: pair[0]))


def _sampled(
    source: str, importer: PathLike, rows: int, seed: int, config: str | None, split: str | None
) -> Iterator[tuple[str, TaskSpec | Rejection]]:
    corpus, picked, via = None, None, "viewer"
    if is_on_hub(source):
        corpus = Corpus.find(source, config, split, None)
        split = "train" if "train" in corpus.splits.values() else min(corpus.splits.values())
        corpus = replace(corpus, splits={name: of for name, of in corpus.splits.items() if of == split})
        if found := viewed(corpus, split, lambda total: offsets(total, rows, seed)):
            file = SourceFile(f"{split}.jsonl", source, "", origin=corpus.origin(split))
            picked = {offset: (file, row_of(f"row {offset}", data)) for offset, data in found.items()}
    if importer == AUTO:
        in_hand = [replace(file, rows=(row,)) for file, row in (picked or {}).values()]
        with closing(files_of(corpus or source, LIKELY_FILES)) as files:
            importer = recognised(in_hand or files, Layout(()))[0] or ""
        if not importer:
            raise CompendiumError("No bundled importer knows it. Write a recipe, and give --importer.")
    name, engine = prepared(importer)
    if not picked:
        with closing(files_of(corpus or source, engine.recipe.file_names)) as files:
            picked, via = _from_files(files, engine, rows, seed), "files"
    if not picked:
        raise CompendiumError("It has no data rows.")
    label = corpus.repo if corpus else os.path.basename(without_secrets(source).rstrip("/"))
    together = tuple(row for _, row in picked.values())
    # Each corpus of a sample keeps its source's name, so that one recipe can read several.
    provenance = Provenance(name, engine.recipe, corpus, label)
    for offset, (file, row) in picked.items():
        origin = provenance.origin(file, label) | {"file": None}
        reader = provenance.with_known_tags(engine, origin)
        yield via, Converter(reader, replace(file, rows=together), slug(label)[-100:], origin)(offset, row)


def _entry(via: str, record: TaskSpec | Rejection) -> dict[str, Any]:
    entry = record.source.model_dump(include=set(_COLUMNS)) | {"via": via}
    if isinstance(record, TaskSpec):
        return entry | {"outcome": "accepted", "task_id": record.id}
    outcome = "deferred" if record.reason == DEFERRED else "rejected"
    return entry | {"outcome": outcome, "reason": record.reason, "detail": record.detail}


def sample(
    *sources: PathLike,
    output: PathLike,
    rows: int = 10,
    importer: PathLike = AUTO,
    seed: int = 0,
    config: str | None = None,
    split: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Write a dataset of `rows` rows of each source, with its `ledger.parquet`, and return the counts by corpus.

    A corpus that cannot be read is one deferred line of the ledger, and the others go on.
    """
    require_positive(rows=rows)
    if importer != AUTO:
        prepared(importer)
    ledger: list[dict[str, Any]] = []
    corpora: dict[str, dict[str, Any]] = {}
    with (
        staged(folder := Location.of(output), "dataset", inputs=sources) as stage,
        progress_bar(progress, "corpora", len(sources)) as bar,
    ):
        writer, ids = DatasetWriter(stage), Counter[str]()
        for source in dict.fromkeys(os.fspath(one) for one in sources):
            try:
                made, entries = list(_sampled(source, importer, rows, seed, config, split)), []
            except CompendiumError as error:
                made, entries = [], [{"outcome": "deferred", "detail": str(error)}]
            for via, record in made:
                if isinstance(record, TaskSpec):
                    ids[record.id] += 1
                    record = (
                        record.model_copy(update={"id": f"{record.id}.{n}"}) if (n := ids[record.id] - 1) else record
                    )
                writer.add(record)
                entries.append(_entry(via, record))
            ledger += [entry | {"corpus": without_secrets(source)} for entry in entries]
            why = next((entry["detail"] for entry in entries if entry.get("detail")), None)
            corpora[without_secrets(source)] = {"rows": dict(Counter(e["outcome"] for e in entries)), "example": why}
            bar.update()
        table = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(ledger, _LEDGER), table)
        (stage / LEDGER).write(table.getvalue().to_pybytes())
        manifest = writer.finish(name="sample", sources=[], sample={"rows": rows, "seed": seed})
    return {"dataset": str(folder), "specs": manifest["specs"], "corpora": corpora}
