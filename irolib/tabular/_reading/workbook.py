"""Turn one sheet of an .xlsx workbook into rows of text, with openpyxl."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from irolib.tabular._reading.limits import check_bytes, check_cells
from irolib.tabular._reading.numerals import JOINT
from irolib.tabular._reading.rows import Row

_LAST_ROW = 1_048_576  # of any sheet, by the format's rules
_MAX_TEXTS = 200_000_000  # bytes of shared texts, which openpyxl loads whole
_MAX_PART = 50_000_000  # bytes of any other part that it loads whole, such as styles
_MAX_RATIO = 100  # real sheets unzip to about ten times their size
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')
_DAMAGE = (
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
        with path.open("rb") as file, warnings.catch_warnings():
            # Its warnings are about features that it could not write back.
            warnings.filterwarnings("ignore", module="openpyxl")
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive)
                # Asked directly: where the workbook is silent, openpyxl assumes yes.
                stale = bool(_RECALCULATE.search(archive.read("xl/workbook.xml")))
            book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
            with closing(book):
                sheet = _Sheet(_choose_sheet(book, name), stale)
                rows = sheet.as_text(decimal, allow_gaps)
    except _DAMAGE as error:
        raise ValueError(
            f"this is a damaged workbook, or not an .xlsx file ({error}). "
            "Save it again as .xlsx or as CSV"
        ) from None
    for number in sorted(rows):
        yield number, rows.pop(number).split(JOINT)


class _Sheet(WorkSheetParser):
    """openpyxl's own parser, since neither of its two usual modes will do.

    The read-only one hides merged cells. The full one takes seven times the memory,
    refuses a broken link to a picture, and fills empty cells from their hyperlinks.
    """

    def __init__(self, sheet: Any, never_calculated: bool = False) -> None:
        book, self.sheet, self.never_calculated = sheet.parent, sheet, never_calculated
        self.unsaved_until: dict[int, int] = {}  # by column, a row
        dates = book.epoch, book._date_formats, book._timedelta_formats
        super().__init__(sheet._get_source(), sheet._shared_strings, True, *dates)

    def parse_cell(self, element: Any) -> tuple[Any, bool]:
        """Give a cell, and whether it is a formula with no result, or a 0 for one."""
        cell = ReadOnlyCell(self.sheet, **super().parse_cell(element))
        absent = cell.value is None and cell.data_type != "str"  # "" is a result
        doubtful = absent or (self.never_calculated and cell.value == 0)
        if doubtful and (formula := element.find(FORMULA_TAG)) is not None:
            if formula.get("t") == "array":  # it is written in its first cell only
                left, _, right, last = range_boundaries(formula.get("ref"))
                self.unsaved_until |= dict.fromkeys(range(left, right + 1), last)
            return cell, True
        return cell, doubtful and cell.row <= self.unsaved_until.get(cell.column, 0)

    def filled_rows(self) -> Iterator[tuple[int, list[tuple[Any, bool]]]]:
        with self.source:
            for number, row in self.parse():
                if number > _LAST_ROW:
                    raise ValueError(f"the sheet is too large: it has a row {number:,}")
                if row := [(c, u) for c, u in row if u or c.value is not None]:
                    yield number, row

    def as_text(self, decimal: str, allow_gaps: bool) -> dict[int, str]:
        """Give all the rows, since the merged cells are listed only after them."""
        rows: dict[int, str] = {}  # joined, since lists take far more memory
        n_cells = 0

        def write(number: int, texts: dict[int, str]) -> None:
            nonlocal n_cells
            old = rows[number].split(JOINT) if number in rows else []
            cells = old + [""] * (max(texts) - len(old))
            check_cells(n_cells := n_cells + len(cells) - len(old))
            for column, text in texts.items():
                cells[column - 1] = text
            rows[number] = JOINT.join(cells)

        for number, row in self.filled_rows():
            for cell, unsaved in row:
                if unsaved and not allow_gaps:
                    raise ValueError(
                        f"the formula in cell {cell.coordinate} has no saved result. "
                        "Open the workbook in a spreadsheet and save it, or pass "
                        "allow_gaps=True to read it as missing"
                    )
            write(number, {c.column: "" if u else _as_text(c, decimal) for c, u in row})
        for merged in self.merged_cells.mergeCell if self.merged_cells else ():
            column, first, _, last = merged.bounds
            value = "".join(rows.get(first, "").split(JOINT)[column - 1 : column])
            for number in range(first + 1, min(last, self.row_counter) + 1):
                write(number, {column: value})
        return rows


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


def _choose_sheet(book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise ValueError(f"sheet={name!r} is not among the sheets {list(sheets)}")
        return sheets[name]
    visible = [title for title in sheets if sheets[title].sheet_state == "visible"]
    if len(visible) > 1:
        visible = [t for t in visible if any(_Sheet(sheets[t]).filled_rows())]
    if not visible:
        raise ValueError(f"no visible sheet holds a table, of {list(sheets)}")
    if len(visible) > 1:
        raise ValueError(
            f"several sheets hold something: {visible}. Pass the name of one as sheet="
        )
    return sheets[visible[0]]


def _as_text(cell: Any, decimal: str) -> str:
    value = cell.value
    if type(value) is float:
        return repr(value).replace(".", decimal)
    if type(value) is int and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).replace("_x000D_", "\r").strip()  # openpyxl leaves this escape
