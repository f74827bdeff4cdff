"""An agent can replace the `tar` that packs its workspace, so a snapshot is whole or is refused."""

import tarfile

import pytest

from compendium.grading.exported.snapshots import read_snapshot
from compendium.grading.machines import Room
from compendium.grading.tree import Entry, to_tar
from tests.support.archives import DAMAGED


def test_a_whole_one_is_read_with_its_long_and_odd_names():
    tree = {f"/app/{name}": Entry("file", b"x", time=1.5) for name in ("1" * 255, "a\n9 b=c", "é/" * 1000 + "z")}
    tree["/app/link"] = Entry("link", b"../" * 1000, 0o777)
    assert read_snapshot(b"\0" + to_tar(tree), Room(), 1000) == tree


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_one_is_refused(name):
    with pytest.raises(ValueError):
        read_snapshot(b"\0" + DAMAGED[name], Room(), 1000)


def test_an_empty_one_is_no_change():
    assert read_snapshot(b"\0" + bytes(tarfile.RECORDSIZE), Room(), 1000) == {}
