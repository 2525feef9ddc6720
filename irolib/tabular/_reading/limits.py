"""How large a file `read_table` takes."""

MAX_CELLS = 50_000_000
MAX_BYTES = 2_000_000_000
_ADVICE = "Split it, or load it with pandas and pass the DataFrame on"


def check_cells(n_cells: int) -> None:
    """Refuse a table of more than `MAX_CELLS` cells."""
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"the table is too large: it spans more than the limit of {MAX_CELLS:,} "
            f"cells, empty ones included. {_ADVICE}"
        )


def check_bytes(size: int, what: str, limit: int | None = None) -> None:
    """Refuse more than `limit` bytes, by default `MAX_BYTES`."""
    limit = limit or MAX_BYTES
    if size > limit:
        raise ValueError(
            f"{what} is too large: {size / 1e6:,.0f} MB, where the limit is "
            f"{limit / 1e6:,.0f} MB. {_ADVICE}"
        )
