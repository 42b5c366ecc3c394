"""The points that --at names, and the predictions there."""

from __future__ import annotations

from typing import Any

import click

from fitline.cli.flags import number_or_text
from fitline.sources import Source, open_source


def points_at(model: Any, texts: tuple[str, ...], flags: dict[str, Any]) -> Source | None:
    """The values are read by the fit's schema, as the file's cells were."""
    return open_source(_column(model, texts)) if texts else None


def predictions_at(model: Any, texts: tuple[str, ...], flags: dict[str, Any]) -> Any:
    import polars as pl

    from fitline.sources.arrays import unused_name

    kind = model.interval_kinds[0] if model.design.knows_noise_at_points else "confidence"
    table = model.predict_interval(
        points_at(model, texts, flags), kind=kind, level=flags["level"], scale=flags["scale"]
    )
    table = table.with_columns(interval=pl.lit(kind))
    ((name, values),) = _column(model, texts).items()
    return table.insert_column(0, pl.Series(unused_name(name, table.columns), values, strict=False))


def _column(model: Any, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    roles = model.design.predictor_roles
    if len(roles) != 1:
        raise click.UsageError(
            "--at needs a fit on one column. For several, use --save and then 'fitline predict'."
        )
    ((name, role),) = roles.items()
    return {name: list(map(number_or_text, texts) if role == "number" else texts)}
