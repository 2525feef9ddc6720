"""Turn one sheet of an .xlsx workbook into rows of text, with openpyxl."""

import datetime
import posixpath
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import repeat
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils import range_boundaries

from irolib.tabular._reading.limits import check_bytes, check_cells
from irolib.tabular._reading.rows import Row

_CONTENTS = "xl/workbook.xml"
_LAST_ROW = 1_048_576  # of any sheet, by the format's rules
_MAX_TEXTS = 200_000_000  # bytes of shared texts, which openpyxl loads whole
_MAX_PART = 50_000_000  # bytes of any other part that it loads whole, such as styles
_MAX_RATIO = 100  # real sheets unzip to about ten times their size
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_CONTENT = re.compile(rb"<(?:\w+:)?(?:v|is|f)[ >]")
_MERGED = re.compile(rb"mergeCell ref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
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
        with ExitStack() as stack, warnings.catch_warnings():
            # Its warnings are about features that it could not write back.
            warnings.filterwarnings("ignore", module="openpyxl")
            file = stack.enter_context(path.open("rb"))
            archive = stack.enter_context(zipfile.ZipFile(file))
            _check_sizes(archive)
            never_calculated = b'fullCalcOnLoad="1"' in archive.read(_CONTENTS)
            sheet = _choose_sheet(_open(file, stack, results=True), name, archive)
            has_formulas, merged = _survey(_xml_of(sheet.title, archive))
            # openpyxl shows either formulas or their results, so read both in step.
            formula_rows: Iterator[Any] = repeat(())
            if has_formulas:
                formula_rows = _rows(_open(file, stack, results=False)[sheet.title])
            spans: dict[int, tuple[int, str]] = {}  # column: last row, merged value
            n_cells = 0
            pairs = zip(_rows(sheet), formula_rows, strict=False)
            for number, (row, formulas) in enumerate(pairs, start=1):
                check_cells(n_cells := n_cells + len(row))
                cells = ["" if c.value is None else _as_text(c, decimal) for c in row]
                for column in _unsaved(row, formulas, never_calculated):
                    if not allow_gaps:
                        raise ValueError(
                            f"the formula in cell {formulas[column].coordinate} has "
                            "no saved result. Open the workbook in a spreadsheet and "
                            "save it, or pass allow_gaps=True to read it as missing"
                        )
                    cells[column] = ""
                for column, last in merged.get(number, ()):
                    spans[column] = last, "".join(cells[column : column + 1])
                for column, (last, value) in spans.items():
                    if number <= last:
                        cells += [""] * (column + 1 - len(cells))
                        cells[column] = value
                yield number, cells
    except _DAMAGE as error:
        raise ValueError(
            f"this is a damaged workbook, or not an .xlsx file ({error}). "
            "Save it again as .xlsx or as CSV"
        ) from None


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
    # Count now: to open a sheet that states no size, openpyxl parses all of it.
    for part in parts:
        if "worksheets/" in part.filename:
            n_cells = 0
            for xml in _blocks(archive.open(part)):
                n_cells += xml.count(b"<c ") + xml.count(b"<c>")
                check_cells(n_cells)


def _open(file: IO[bytes], stack: ExitStack, *, results: bool) -> Any:
    book = openpyxl.load_workbook(
        file, read_only=True, data_only=results, keep_links=False
    )
    return stack.enter_context(closing(book))


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # the size that a sheet claims is often wrong, either way
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if number > _LAST_ROW:
            raise ValueError(f"the sheet is too large: it goes past row {_LAST_ROW:,}")
        yield row


def _choose_sheet(book: Any, name: str | None, archive: zipfile.ZipFile) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if name not in sheets:
            raise ValueError(f"sheet={name!r} is not among the sheets {list(sheets)}")
        return sheets[name]
    visible = [title for title in sheets if sheets[title].sheet_state == "visible"]
    if len(visible) > 1:
        visible = [t for t in visible if any(map(_CONTENT.search, _xml_of(t, archive)))]
    if not visible:
        raise ValueError(f"no visible sheet holds a table, of {list(sheets)}")
    if len(visible) > 1:
        raise ValueError(
            f"several sheets hold something: {visible}. Pass the name of one as sheet="
        )
    return sheets[visible[0]]


def _xml_of(title: str, archive: zipfile.ZipFile) -> Iterator[bytes]:
    """Follow the workbook's link to a sheet's XML, which openpyxl does not offer."""
    sheets = ElementTree.fromstring(archive.read(_CONTENTS)).iterfind("{*}sheets/*")
    sheet = {each.get("name"): each for each in sheets}[title]
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    part = posixpath.normpath(posixpath.join("/xl", target))  # relative or absolute
    return _blocks(archive.open(part.lstrip("/")))


def _blocks(source: IO[bytes]) -> Iterator[bytes]:
    """Yield XML in blocks that overlap, so that each tag is whole in one of them."""
    with source:
        overlap = b""
        while block := source.read(1 << 22):
            yield overlap + block
            overlap = block[-64:]


def _survey(blocks: Iterator[bytes]) -> tuple[bool, dict[int, list[tuple[int, int]]]]:
    """Find what a streaming read cannot: any formula, and cells merged downwards.

    The second is a map from a first row to pairs of a column and a last row.
    """
    has_formulas = False
    merged: dict[int, list[tuple[int, int]]] = {}
    for xml in blocks:
        has_formulas = has_formulas or bool(_FORMULA.search(xml))
        for cells in _MERGED.findall(xml):
            column, first, _, last = range_boundaries(cells.decode())
            if last > first:
                merged.setdefault(first, []).append((column - 1, last))
    return has_formulas, merged


def _unsaved(row: Any, formulas: Any, never_calculated: bool) -> Iterator[int]:
    """Yield the columns of formulas that have no result, or a 0 in place of one."""
    for column, (cell, formula) in enumerate(zip(row, formulas, strict=False)):
        if formula.data_type == "f":
            absent = cell.value is None and cell.data_type != "str"  # "" is a result
            if absent or (never_calculated and cell.value == 0):
                yield column


def _as_text(cell: Any, decimal: str) -> str:
    value = cell.value
    if type(value) is float:
        return repr(value).replace(".", decimal)
    if type(value) is int and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))  # 7, shown as 007
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).strip()
