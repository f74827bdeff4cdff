"""Adds to each row the columns of its partner in a second file, where a corpus keeps its golds apart."""

from collections.abc import Iterator

from compendium.errors import CompendiumError
from compendium.ingest.cells import lookup
from compendium.ingest.readers import Layout, Row, read_rows
from compendium.ingest.readers.rows import row_of
from compendium.ingest.recipe import Join
from compendium.ingest.sources import SourceFile, beside


def joined(rows: Iterator[Row], file: SourceFile, join: Join, layout: Layout) -> Iterator[Row]:
    """The second file is held in memory. A row with no partner, or a file with no second, is left as it is."""
    partners: dict[str, Row] = {}
    with beside(file, join.file) as second:
        for row in read_rows(second, Layout(((join.key,),), charset=layout.charset)) if second else ():
            key = str(lookup(row.data, join.key))
            if row.problem or partners.setdefault(key, row).data != row.data:
                problem = row.problem or f"gives {join.key} {key!r} a second time"
                raise CompendiumError(f"{file}: {second}, {row.where} {problem}. Mend or remove it.")
    for row in rows:
        partner = partners.get(str(lookup(row.data, join.key)))
        yield row_of(row.where, partner.data | row.data) if partner and not row.problem else row
