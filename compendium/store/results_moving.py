"""Moves a run's stored rows to their positions in a new plan, and sets aside those that have none.

A row's new position follows from what it is an attempt at, and never from its old position. Each shard is replaced in
one step, after the rows that leave it are in `superseded/`. So moving can be killed at any point and done again, also
for yet another plan, and no row is lost or doubled.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import orjson
import pyarrow as pa

from compendium.store.location import Location
from compendium.store.results import shard_names
from compendium.store.tables import opened_shard, write_shard

SUPERSEDED = "superseded"
KEY = ["lowering_id", "sample", "task_digest"]


def with_column(table: Any, name: str, values: Any) -> Any:
    at = table.schema.get_field_index(name)
    return table.set_column(at, name, pa.array(values, table.schema.field(at).type))


def _aside(run: Location, name: str, table: Any) -> Location:
    """Return the file for the rows that leave a shard. It is named by all that the shard holds until they have left."""
    held = orjson.dumps([name, table.select([*KEY, "seconds"]).to_pydict()])
    return run / SUPERSEDED / f"part-{hashlib.sha256(held).hexdigest()[:16]}.parquet"


def move_rows(run: Location, placed: Callable[[Any], Any]) -> None:
    """Rewrite each shard as `placed` returns it. A row whose position it makes negative is set aside as it was."""
    import pyarrow.compute as pc  # It is slow to import, and few runs are planned anew.

    for name in shard_names(run):
        shard = run / "results" / name
        with opened_shard(shard) as parquet:
            table = parquet.read(use_threads=False)
        moved = placed(table)
        stays = pc.greater_equal(moved["position"], 0)
        kept = moved.filter(stays)
        aside = _aside(run, name, table)
        if len(kept) < len(table):
            write_shard(aside, table.filter(pc.invert(stays)))
        else:
            aside.remove()  # A killed move may have written it, for an edit that has since been taken back.
        if not len(kept):
            shard.remove()
        elif not kept.equals(table):
            write_shard(shard, kept)
