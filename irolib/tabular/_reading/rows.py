"""Rows of text, and how to tell those in a table's body that are not data."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from typing import TypeAlias

from irolib.tabular._reading.numerals import is_number

Row: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\u200b\ufeff\xad")
_SUMMARY = re.compile(
    r"((.* |sub-?)?totals?|totale|totaal|sum|summe|gesamt|average|mean)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_DASHES = "-–—="
_KEEP = "skip_rows=[] to read every row as data"


def tidy(cell: str) -> str:
    """Remove the differences between texts that nobody can see."""
    return unicodedata.normalize("NFC", cell.translate(_INVISIBLE)).strip()


def indent(cells: list[str]) -> int:
    """Count the empty cells on the left."""
    return next((i for i, cell in enumerate(cells) if cell), len(cells))


def extent(cells: list[str]) -> int:
    """Count the cells up to the last filled one."""
    return len(cells) - indent(cells[::-1])


def filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def without_extras(
    rows: Iterator[Row], header: list[str], remarks: list[str]
) -> Iterator[Row]:
    """Leave out repeated headers, rules and closing notes; refuse a closing total."""
    repeats, rules, summaries = [], [], []
    notes: list[Row] = []  # lone cells after a gap, held until more data follows
    doubtful: list[int] = []  # lone cells with no gap above, which may be data
    last, names = 0, header[: extent(header)]
    for row in rows:
        number, cells = row
        first = cells[0] or cells[indent(cells)]
        lone = (
            filled(cells) == 1 < filled(header)
            and indent(cells) <= indent(header)
            and not is_number(first)
        )
        if cells[: len(names)] == names and not any(cells[len(names) :]):
            repeats.append(number)
        elif first[0] in _DASHES and not "".join(cells).strip(_DASHES):
            rules.append(number)
        elif lone and (notes or 0 < last < number - 1):
            notes.append(row)
        else:
            if _SUMMARY.fullmatch(first):
                summaries.append(number)
            if lone:
                doubtful.append(number)
            else:
                doubtful.clear()
            yield from notes
            notes.clear()
            yield row
            last = number
    left_out = {
        "repeats of the header": repeats,
        "rows of dashes": rules,
        "notes below the table": [number for number, _ in notes],
    }
    extras = sorted(set(chain(summaries, doubtful, *left_out.values())))
    listed = str(extras) if len(extras) <= 50 else "[...]"
    advice = f"Pass skip_rows={listed} to leave such rows out, or {_KEEP}"
    if summaries:
        doubt = f"row {summaries[-1]} looks like a total or a mean of other rows. "
        if summaries[-1] == last:
            raise ValueError(doubt + advice)
        remarks.append(doubt + advice)
    if doubtful:
        remarks.append(
            f"from row {doubtful[0]} on, only the first cell is filled, as in a note "
            f"below the table. {advice}"
        )
    for what, numbers in left_out.items():
        if numbers:
            remarks.append(
                f"left out {what} ({len(numbers)}, from row {numbers[0]}). Pass {_KEEP}"
            )
