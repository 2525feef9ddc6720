"""How people write a number, and the lack of one."""

import re

# Cells are joined into long strings, on which Python is fast. No cell holds this.
JOINT = "\0"
MISSING = {"", "?", ".", "-", "--", "–", "—", "\\n"}
MISSING |= {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"}
UNITS = "%$€£¥₹"
_GAPS = " \xa0\u202f\u2009'’"  # what groups thousands under either decimal mark
_UNIT = re.compile(rf"^[{UNITS}]\s*|(?<=^[-+−(])[{UNITS}]\s*|\s*[{UNITS}](?=\)?$)")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    mark, group = re.escape(decimal), f"[{thousands}{_GAPS}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+"
    if thousands == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # 12,34,567, as in India
    digits = rf"(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+"
    return re.compile(
        rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))", re.ASCII
    )


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # by decimal mark
_TO_PYTHON = {
    ".": str.maketrans("−", "-", "," + _GAPS),
    ",": str.maketrans("−,", "-.", "." + _GAPS),
}


def is_missing(cell: str) -> bool:
    """Say whether a cell would mean "missing" among numbers."""
    return cell.lower() in MISSING


def bare(cell: str) -> str:
    """Drop a currency or per cent sign, and turn an accountant's (5) or 5- into -5."""
    cell = _UNIT.sub("", cell.translate(_FULL_WIDTH), count=1)
    if cell.endswith("-"):
        return f"-{cell[:-1]}"
    return f"-{cell[1:-1]}" if cell[:1] + cell[-1:] == "()" else cell


def is_number(cell: str) -> bool:
    """Say whether a cell is a number under either decimal mark."""
    cell = bare(cell)
    return any(pattern.fullmatch(cell) for pattern in PATTERNS.values())


def for_python(joined: str, decimal: str) -> list[str]:
    """Split joined numbers, respelt so that `float` reads them."""
    signs = "%", "$", "(", "-" + JOINT
    if not joined.isascii() or any(map((joined + JOINT).__contains__, signs)):
        joined = JOINT.join(map(bare, joined.split(JOINT)))  # slow, so only if needed
    return joined.translate(_TO_PYTHON[decimal]).split(JOINT)
