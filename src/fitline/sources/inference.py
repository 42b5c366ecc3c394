"""Decides a column's type from its stored type or its cells, before any row is summed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from fitline.sources.batch import Labels, Numbers
from fitline.sources.memory.columns import Converted, Stored, is_blank
from fitline.sources.options import ReadOptions, na_values
from fitline.sources.schema import STORED, ColumnType, Kind, LabelRule
from fitline.sources.text import spelling
from fitline.sources.text.evidence import Cells, all_values_match, column_kind, sample_of
from fitline.sources.text.origin import Origin


def infer_type(name: str, parts: Iterable[Stored], origin: Origin) -> ColumnType:
    """The first of the column's parts that has a value decides."""
    found, words = STORED["number"], set[str]()
    for stored in parts:
        if isinstance(stored, Labels):
            found = STORED["text"]
            break
        if isinstance(stored, Numbers):
            found = STORED[
                "date" if stored.ticks_per_day else "boolean" if stored.values.dtype == bool else "number"
            ]
            if not is_blank(stored):
                break
            continue
        na = na_values(origin.options) or ()
        sample = [cell for cell in sample_of(stored) if not na or cell.strip() not in na]
        if kind := column_kind(sample, origin.options.get("dates")):
            found = _text_type(name, kind, stored, sample, origin)
            break
        words.update(map(str.strip, sample))
        # With no number among them, marks such as + and - are labels.
        found = STORED["text"] if len(words.difference(spelling.MISSING_LABELS)) > 1 else ColumnType("number")
    return with_options(found._replace(from_file=True) if origin.typed_by_hand else found, origin.options)


def with_options(column_type: ColumnType, options: ReadOptions) -> ColumnType:
    """What the user says overrides what the cells, or a fit, would."""
    if not options:
        return column_type
    na = na_values(options)
    return column_type._replace(
        decimal=options.get("decimal") or column_type.decimal,
        dates=options.get("dates") or column_type.dates,
        first_year=options.get("first_year") or column_type.first_year,
        na=column_type.na if na is None else na,
    )


def _text_type(name: str, kind: Kind, cells: Cells, sample: list[str], origin: Origin) -> ColumnType:
    if kind == "number" and all_values_match(spelling.BAND, kind, sample, partial(origin.column, name)):
        kind = "text" if any(spelling.compiled(spelling.BAND).search(cell) for cell in sample) else kind
    labels: LabelRule | None = "text"
    if kind == "boolean":
        labels = "values"
    elif not origin.has_types or isinstance(cells, Converted):
        if kind == "number":
            labels = None
        elif kind == "date" and all_values_match(spelling.ISO_DATE, kind, sample, tuple):
            labels = "values"
    return ColumnType(kind, labels=labels)
