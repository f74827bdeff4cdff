"""Excel workbooks. A cell is read as the text that it shows, at the full precision that Excel keeps."""

import datetime
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from compendium.errors import CompendiumError, clip, nearest
from compendium.ingest.cells import NumberCell, find_name
from compendium.ingest.readers.parquet import seekable
from compendium.ingest.readers.rows import HEADER_SEARCH_ROWS, Cells, Layout, Row, header_at, no_header, table_rows
from compendium.ingest.sources import SourceFile


def _number(value: float, shown_as: str) -> str:
    # Excel keeps 15 digits; the rest is the noise of binary fractions.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if shown_as.endswith("%") and not shown_as.endswith("\\%"):
        return f"{(number * 100).normalize():f}%"
    if re.fullmatch("00+", shown_as) and number == int(number):
        return f"{int(number):0{len(shown_as)}d}"
    if "?/" in shown_as and number != int(number):
        from fractions import Fraction

        fraction = Fraction(value).limit_denominator(1000)
        return str(fraction) if float(fraction) == value else f"{number:f}"
    return f"{number:f}"


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return NumberCell(_number(value, cell.number_format or ""))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "")


def _records(file: SourceFile, sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # Some writers record a wrong size, which would cut rows off.
    try:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            values = [_text(cell) for cell in cells]
            if any(map(str.strip, values)):
                yield Cells(f"row {number}", values)
    except Exception as error:
        raise _damaged(file, error) from None


def _damaged(file: SourceFile, error: Exception) -> CompendiumError:
    return CompendiumError(f"{file} is not a readable .xlsx workbook ({clip(error)}). Save it again as .xlsx or CSV.")


def _sheets(file: SourceFile, book: Any, wanted: str | None) -> list[Any]:
    if wanted is None:
        return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if name := find_name(wanted, book.sheetnames):
        return [book[name]]
    names = book.sheetnames
    raise CompendiumError(f"{file} has no sheet {wanted!r}. It has: {', '.join(names)}.{nearest(wanted, names)}")


def read_workbook(file: SourceFile, layout: Layout) -> Iterator[Row]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # They concern styles and extensions, never values.
    with seekable(file) as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        except Exception as error:
            raise _damaged(file, error) from None
        sheets = _sheets(file, book, layout.sheet)
        tops = [list(islice(_records(file, sheet), HEADER_SEARCH_ROWS)) for sheet in sheets]
        found = [
            (s, top, at) for s, top in zip(sheets, tops, strict=True) if (at := header_at(top, layout)) is not None
        ]
        if len(found) > 1:
            titles = ", ".join(repr(sheet.title) for sheet, _, _ in found)
            raise CompendiumError(f"{file} has several sheets with these columns ({titles}). Choose one with --sheet.")
        if found:
            sheet, top, at = found[0]
            header, skip = top[at].values, at + 1
        elif layout.header and len(sheets) == 1:
            sheet, header, skip = sheets[0], layout.header, 0
        else:
            raise no_header(file, [cells for top in tops for cells in top], layout)
        if sum(map(bool, tops)) > 1:
            file.note(f"only the sheet {sheet.title!r} has these columns, and the others were passed over")
        # Cells cannot slip sideways as in a CSV, so those past the header are remarks in the margin.
        body = (
            cells._replace(values=cells.values[: len(header)]) for cells in islice(_records(file, sheet), skip, None)
        )
        yield from table_rows(file, header, body, layout)
