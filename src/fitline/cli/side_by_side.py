"""Several fits as one table, printed or written to a file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from fitline.cli.flags import JSON, OUTPUT, refuse_if_given

KEEP = click.option(
    "--keep",
    metavar="TERM",
    multiple=True,
    help="Show only this term in a table of models; repeat it for more.",
)


@click.command(short_help="Set saved models side by side.")
@click.argument("model_paths", metavar="M.json...", nargs=-1, required=True)
@KEEP
@OUTPUT
@JSON
def table(model_paths: tuple[str, ...], **flags: Any) -> None:
    """Print a table with a column for each model, or write it as .txt, .md, .tex, .html, .csv or .xlsx."""
    import fitline

    side_by_side(list(map(fitline.load, model_paths)), flags | {"level": 0.95}, model_paths)


def side_by_side(fits: list[Any], flags: dict[str, Any], inputs: Iterable[str | Path]) -> None:
    from fitline.cli.console import strict_json
    from fitline.cli.results import plain

    if flags["output"]:
        write_models(fits, flags, inputs)
    if flags["as_json"]:
        if not flags["output"]:
            refuse_if_given("keep", "a table, and --json gives every term")
        click.echo(strict_json(plain(fits, flags["level"])))
    else:
        click.echo(str(_table_of(fits, flags)))


def write_models(fits: list[Any], flags: dict[str, Any], inputs: Iterable[str | Path]) -> None:
    _table_of(fits, flags).save(flags["output"], inputs=inputs)


def _table_of(fits: list[Any], flags: dict[str, Any]) -> Any:
    from fitline.api.tables import table

    return table(fits, flags["keep"] or None)
