"""Turn a text file into rows: find its encoding and separator, then use `csv`."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from irolib.tabular._reading.layout import SAMPLE_ROWS
from irolib.tabular._reading.limits import check_bytes, check_cells
from irolib.tabular._reading.numerals import is_number
from irolib.tabular._reading.rows import Row

SEPARATORS = ",;\t|"
_BLOCK = 1 << 20
_MAX_LINE = 10 * _BLOCK
_BYTE_ORDER_MARKS = {  # UTF-32 first: its mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# Almost any bytes decode as Windows-1252. These are the traces of a wrong guess.
_GARBLED = re.compile(
    r"[^\x00-\x7f\xa0]{4}"  # another alphabet
    r"|[a-z][À-ÖØ-ÞŠŒŽŸ]|[A-Z][À-ÖØ-ÞŠŒŽŸ][a-z]"  # a capital inside a word
    r"|[A-Za-z][‚ƒ„†‡ˆ‰‹›”˜¡¢£¤¥¦§¨ª¬¯³¸¹¿][a-z]"  # a symbol inside a word
    r"|[ÂÃ][\xa0-\xbf]"  # partly UTF-8
)
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\s*')  # Excel obeys this first line


def find_encoding(path: Path, given: str | None) -> str:
    """Return an encoding in which the whole file is plausible text."""
    check_bytes(path.stat().st_size, "the file")
    with path.open("rb") as file:
        start = file.read(4096)
    known = given or _evident_encoding(start)
    for encoding in [known] if known else ["utf-8", "cp1252"]:
        try:
            for block in _blocks(path, encoding):
                if "\0" in block:
                    raise ValueError(
                        "this is not a CSV, TSV or .xlsx file: it holds zero bytes. "
                        "If it is text after all, pass its encoding="
                    )
                guessed = not known and encoding == "cp1252"
                if guessed and (odd := _GARBLED.search(block)):
                    near = block[max(0, odd.start() - 8) : odd.end() + 8]
                    raise ValueError(
                        f"the text is not UTF-8, and as Windows-1252 it has {near!r}. "
                        "Pass encoding='cp1252' if that is right; otherwise the "
                        "file's own, such as 'cp1250', 'cp1251' or 'mac_roman'"
                    )
        except UnicodeError:
            continue
        except LookupError:
            raise ValueError(f"encoding={given!r} is not a known encoding") from None
        return encoding
    raise ValueError(
        f"the text is not valid {known or 'UTF-8 or Windows-1252'}. Pass the file's "
        "encoding=, such as 'cp1250' or 'shift_jis', or save it again as CSV UTF-8"
    )


def find_separator(path: Path, encoding: str) -> str:
    """Return the separator that splits the first rows most evenly."""
    lines = list(islice(filter(str.strip, _lines(path, encoding)), SAMPLE_ROWS))
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        return hint[1]
    scores = {sep: _evenness(lines, sep) for sep in SEPARATORS}
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    if scores[best][0] == 0:
        words = {len(line.split()) for line in lines}
        if len(lines) > 1 and len(words) == 1 and words != {1}:
            raise ValueError(
                "no commas, semicolons or tabs separate the cells. Pass sep=' ' if "
                "spaces do, or sep=',' if there is just one column"
            )
    elif scores[best] == scores[second]:
        raise ValueError(
            f"both {best!r} and {second!r} split the rows evenly. "
            f"Pass sep={best!r} or sep={second!r}"
        )
    return best


def text_rows(path: Path, encoding: str, sep: str) -> Generator[Row, None, None]:
    """Yield each record's cells, with the number of the line on which it starts."""
    blocks = _blocks(path, encoding)
    check_cells(sum(block.count(sep) + block.count("\n") for block in blocks))
    # A strict reader refuses a quote left open, which would swallow the rows below.
    # It would also refuse spaces after a closing quote, so those go first.
    quoted = re.compile(rf'("(?:[^"]|"")*+")(?: +(?={re.escape(sep)}|$))?')
    number = 1
    lines = (
        quoted.sub(r"\1", line) if at == number and '" ' in line else line
        for at, line in enumerate(_lines(path, encoding), start=1)
    )
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if number > 1 or not _SEPARATOR_HINT.fullmatch(sep.join(cells)):
                yield number, list(map(str.strip, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"row {number} has a quotation mark that is not closed at the end of its "
            f"cell, or an enormous cell ({error}). Mend the row, or pass sep= if "
            f"{sep!r} is not the separator"
        ) from None


def _evident_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # In UTF-16, every second byte of a digit or a Latin letter is zero.
    for offset, encoding in enumerate(["utf-16-be", "utf-16-le"]):
        if start[offset::2].count(0) > len(start) / 4:
            return encoding
    return None


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding) as file:
        yield from iter(partial(file.read, _BLOCK), "")


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding) as file:
        for line in iter(partial(file.readline, _MAX_LINE), ""):
            if len(line) == _MAX_LINE:
                raise ValueError("a line is too large: over ten million characters")
            # Files joined end to end have marks inside; DOS ends a file with Ctrl-Z.
            yield line.strip("\ufeff\x1a")


def _evenness(lines: list[str], sep: str) -> tuple[int, int]:
    """Count the rows of the usual width; break ties by cells that still look joined."""
    try:
        rows = list(csv.reader(lines, delimiter=sep, skipinitialspace=True))
    except csv.Error:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    joined = sum(
        any(other in cell for other in SEPARATORS if other != sep)
        and not is_number(cell.strip())
        for row in rows
        for cell in row
    )
    return max(widths.values(), default=0), -joined
