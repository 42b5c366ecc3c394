"""Columns and sources as plain lists, with None for missing and dates as days."""

from fitline.sources import Labels


def cells(column):
    if isinstance(column, Labels):
        return [None if code < 0 else column.levels[code] for code in column.codes.tolist()]
    values = column.values.tolist()
    if column.ticks_per_day:
        values = [ticks / column.ticks_per_day for ticks in values]
    missing = [value != value for value in values] if column.missing is None else column.missing
    return [None if absent else value for value, absent in zip(values, missing, strict=True)]


def read(source, /, **wanted):
    wanted = wanted or dict.fromkeys(source.names, "auto")
    return source.fold(
        wanted,
        lambda batch: {name: cells(column) for name, column in batch.columns.items()},
        lambda earlier, later: {name: earlier[name] + later[name] for name in earlier},
    )
