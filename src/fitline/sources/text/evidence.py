"""What a column's text says about its meaning. Python judges a sample, so that small jobs need no polars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from fitline.errors import DataError
from fitline.forking import require_polars
from fitline.sources.schema import Kind
from fitline.sources.text import spelling
from fitline.sources.text.spelling import cell_kind, compiled, unreadable

if TYPE_CHECKING:
    import polars as pl

# A list of text and None; or a polars or Arrow column of text.
Cells: TypeAlias = Any

_SAMPLE_SIZE = 500
_FEW_CELLS = 25
_VOTERS = 5
_MOST_LABELS_LIKE_NUMBERS = 6


def sample_of(cells: Cells) -> list[str]:
    """Cells from all over the column, since a sorted one can start with its oddities."""
    if len(cells) <= _SAMPLE_SIZE:
        return list(filter(None, as_list(cells)))
    sample = list(filter(None, as_list(cells[:: len(cells) // _SAMPLE_SIZE + 1])))
    if len(sample) > _FEW_CELLS and any(map(cell_kind, sample)):
        return sample
    distinct = dict.fromkeys(cells) if isinstance(cells, list) else as_list(cells.unique())
    return sample + list(islice(filter(None, distinct), _SAMPLE_SIZE))


def as_list(cells: Cells) -> list[str | None]:
    if isinstance(cells, list):
        return cells
    return cells.to_list() if hasattr(cells, "to_list") else cells.to_pylist()  # type: ignore[no-any-return]


def as_series(cells: Cells) -> pl.Series:
    import polars as pl

    require_polars()
    try:
        return cells if isinstance(cells, pl.Series) else pl.Series(cells, dtype=pl.String)
    except UnicodeError as error:
        raise DataError(f"A cell is not valid Unicode text: {spelling.quoted(str(error))}.") from None


def matching(cells: Cells, pattern: str, unless: str | None = None) -> Iterator[str]:
    """The cells in which one pattern is found and the other is not, in order."""
    if isinstance(cells, list):
        found = filter(compiled(pattern).search, filter(None, cells))
        yield from found if unless is None else (cell for cell in found if not compiled(unless).search(cell))
        return
    cells = as_series(cells)
    cells = cells.filter(cells.str.contains(pattern))
    yield from cells if unless is None else cells.filter(~cells.str.contains(unless))


def column_kind(sample: Iterable[str | None], order: str | None = None) -> Kind | None:
    """What most cells of a sample look like; None if all are missing. `order` is the option `dates`.

    A majority is enough, so that a typo among numbers is refused instead of turning them into categories.
    For the same reason, quantities that cannot be read count as numbers.
    """
    cells = list(filter(None, sample))
    if cells and cells[0] != "nan" and spelling.are_plain_numbers(cells):
        return "number"
    kinds: Counter[Kind] = Counter()
    quantities: dict[str, int] = {}
    for cell, count in Counter(cells).items():
        kind = cell_kind(cell)
        if kind == "text" and order and spelling.is_date(cell, order):
            kind = "date"
        if kind == "text" and unreadable(cell):
            quantities[cell] = count
        elif kind:
            kinds[kind] += count
    if quantities:
        are_labels = not kinds["number"] and _are_few_labels(quantities)
        kinds["text" if are_labels else "number"] += sum(quantities.values())
    if not kinds:
        return None
    if "boolean" in kinds and len(kinds) > 1:
        kinds["text"] = kinds.get("text", 0) + kinds.pop("boolean")
    commonest = max(kinds, key=kinds.__getitem__)
    return commonest if 2 * kinds[commonest] > sum(kinds.values()) else "text"


def _are_few_labels(counts: Mapping[str, int]) -> bool:
    """As the doses "10 mg" and "20 mg" are, if they recur."""
    is_few = len(counts) <= min(_MOST_LABELS_LIKE_NUMBERS, sum(counts.values()) // 2)
    return is_few and all(form and form.may_label for form in map(unreadable, counts))


def all_values_match(
    pattern: str, kind: Kind, sample: list[str], column: Callable[[], Iterable[Cells]]
) -> bool:
    """Whether every cell of this kind has the pattern. The column is read only if the sample does not refute it."""
    return not any(
        cell_kind(cell) == kind
        for parts in (lambda: [sample], column)
        for cells in parts()
        for cell in matching(cells, "[0-9]", unless=pattern)
    )


def deciding_mark(cells: Cells) -> str | None:
    """The decimal mark of the first numbers that can have only one. They vote, so that a typo gets the blame."""
    marks = (spelling.decimal_marks(cell) for cell in matching(cells, "[.,]", unless=spelling.EITHER_MARK))
    votes = [mark[0] for mark in islice(marks, _VOTERS) if mark]
    return max(".,", key=votes.count) if votes else None


def looks_grouped(cells: Cells) -> bool:
    """As 800 and 1.200 do together: whatever wrote 1.200 for 1.2 would have written 800.000."""
    return any(matching(cells, r"[.][0-9]{2}0\s*$")) and any(matching(cells, r"^\s*-?[1-9][0-9]{0,2}\s*$"))
