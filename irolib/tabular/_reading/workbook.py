"""Turn one sheet of an .xlsx workbook into rows of text, with openpyxl."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from irolib.tabular._reading.limits import check_bytes, check_cells
from irolib.tabular._reading.rows import Row

_LAST_ROW = 1_048_576  # of any sheet, by the format's rules
_MAX_TEXTS = 200_000_000  # bytes of shared texts
_MAX_PART = 50_000_000  # bytes of any other part that holds no cells, such as styles
_MAX_RATIO = 100  # real sheets unzip to about ten times their size
_DAMAGE = (
    AttributeError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
)


def is_workbook(path: Path) -> bool:
    """Tell a workbook from text by its first bytes."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise ValueError(
            "this is an old .xls workbook, or one locked with a password. "
            "Save it as .xlsx with no password, or as CSV"
        )
    return start == b"PK\x03\x04"


def workbook_rows(
    path: Path, name: str | None, decimal: str, allow_gaps: bool
) -> Iterator[Row]:
    """Yield each row's number and its cells, as a CSV file would hold them."""
    try:
        sheet = _read_sheet(path, name, allow_gaps)
    except _DAMAGE as error:
        raise ValueError(
            f"this is a damaged workbook, or not an .xlsx file ({error}). "
            "Save it again as .xlsx or as CSV"
        ) from None
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    for cell in _filled(sheet):
        rows[cell.row][cell.column] = _as_text(cell, decimal)
    for merged in sheet.merged_cells.ranges:  # a value holds for each row it spans
        if text := rows.get(merged.min_row, {}).get(merged.min_col):
            for number, column in merged.left:
                rows[number][column] = text
    if max(rows, default=0) > _LAST_ROW:
        raise ValueError(f"the sheet is too large: it goes past row {_LAST_ROW:,}")
    check_cells(sum(map(max, rows.values())))
    for number, row in sorted(rows.items()):
        yield number, [row.get(column + 1, "") for column in range(max(row))]


def _read_sheet(path: Path, name: str | None, allow_gaps: bool) -> Any:
    """Load a sheet with each formula's saved result in its place."""
    with zipfile.ZipFile(path) as archive:
        _check_sizes(archive)
        # openpyxl reports this flag as set even where the file lacks it.
        never_calculated = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    sheet = _load(path, name, results=False)
    formulas = [cell for cell in _filled(sheet) if cell.data_type == "f"]
    if formulas:  # openpyxl shows either formulas or their results
        sheet = _load(path, sheet.title, results=True)
    for cell in (sheet.cell(formula.row, formula.column) for formula in formulas):
        absent = cell.value is None and cell.data_type != "str"  # "" is a result
        if absent or (never_calculated and cell.value == 0):
            if not allow_gaps:
                raise ValueError(
                    f"the formula in cell {cell.coordinate} has no saved result. Open "
                    "the workbook in a spreadsheet and save it, or pass "
                    "allow_gaps=True to read it as missing"
                )
            cell.value = None
    return sheet


def _check_sizes(archive: zipfile.ZipFile) -> None:
    """Refuse a workbook that is too large once unzipped."""
    parts = archive.infolist()  # zipfile never unzips more than a part declares
    check_bytes(sum(part.file_size for part in parts), "the unzipped workbook")
    for part in parts:
        what, size = f"once unzipped, its part {part.filename}", part.file_size
        if part.filename.endswith((".xml", ".rels")):
            check_bytes(size, what, max(10**7, _MAX_RATIO * part.compress_size))
            if not re.search("worksheets/|pivotCache|calcChain", part.filename):
                texts = "sharedstrings" in part.filename.lower()
                check_bytes(size, what, _MAX_TEXTS if texts else _MAX_PART)
    # Count now, since openpyxl holds every cell of every sheet in memory.
    sheets = (archive.read(part) for part in parts if "worksheets/" in part.filename)
    check_cells(sum(xml.count(b"<c ") + xml.count(b"<c>") for xml in sheets))


def _load(path: Path, name: str | None, *, results: bool) -> Any:
    """Load the sheet of this name, or else the one visible sheet that is not empty."""
    # Given a path, openpyxl would go by its extension.
    with path.open("rb") as file, warnings.catch_warnings():
        # Its warnings are about features that it could not write back.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(file, data_only=results, keep_links=False)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise ValueError(f"sheet={name!r} is not among the sheets {list(sheets)}")
        return sheets[name]
    visible = [title for title in sheets if sheets[title].sheet_state == "visible"]
    if len(visible) > 1:
        visible = [t for t in visible if any(_filled(sheets[t]))]
    if not visible:
        raise ValueError(f"no visible sheet holds a table, of {list(sheets)}")
    if len(visible) > 1:
        raise ValueError(
            f"several sheets hold something: {visible}. Pass the name of one as sheet="
        )
    return sheets[visible[0]]


def _filled(sheet: Any) -> Iterator[Any]:
    # iter_rows would create every cell up to the farthest one that has a format.
    for cell in sheet._cells.values():
        # openpyxl gives an empty cell the very string that its link points to.
        link = cell.hyperlink and (cell.hyperlink.target or cell.hyperlink.location)
        if cell.value is not None and cell.value is not link:
            yield cell


def _as_text(cell: Any, decimal: str) -> str:
    value = cell.value
    if type(value) is float:
        return repr(value).replace(".", decimal)
    if type(value) is int and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).strip()
