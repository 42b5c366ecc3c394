"""The flags that several commands share. Each is named after the library's option."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import click


class Flags:
    """A set of options, applied as one decorator."""

    def __init__(self, **options: dict[str, Any]) -> None:
        self._options, self.names = options, tuple(options)

    def __call__(self, command: Callable[..., Any]) -> Callable[..., Any]:
        for name, settings in reversed(self._options.items()):
            command = click.option(flag_of(name), **{"default": None, **settings})(command)
        return command

    def given(self, values: dict[str, Any]) -> dict[str, Any]:
        """Those of this set that the user gave."""
        return {
            name: values[name] for name in self._options if values[name] is not None and values[name] != ()
        }


def option(help: str, metavar: str | None = None, type: Any = None, **settings: Any) -> dict[str, Any]:
    return {"help": help, "metavar": metavar, "type": type, **settings}


def switch(help: str) -> dict[str, Any]:
    return {"help": help, "is_flag": True}


def number_or_text(text: str) -> int | float | str:
    """For options such as --degree 3 or auto. The library says what is wrong with any other value."""
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def refuse_others(given: dict[str, Any], allowed: tuple[str, ...], context: str) -> None:
    if others := [name for name in given if name not in allowed]:
        raise click.UsageError(f"{flag_of(others[0])} cannot be used {context}.")


def refuse_if_given(name: str, needs: str) -> None:
    """For a flag that would have no effect, even one that has a default."""
    if click.get_current_context().get_parameter_source(name) is not click.core.ParameterSource.DEFAULT:
        raise click.UsageError(f"{flag_of(name)} goes with {needs}.")


def refuse_shared_paths(values: dict[str, Any], outputs: tuple[str, ...]) -> None:
    writers: dict[str, str] = {}
    for name in filter(values.get, outputs):
        path = os.path.normcase(os.path.realpath(os.path.expanduser(values[name])))
        if writers.setdefault(path, name) != name and path != os.devnull:
            raise click.UsageError(
                f"{flag_of(writers[path])} and {flag_of(name)} would both write {values[name]!r}. "
                "Give each its own file."
            )


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


READING = Flags(
    sheet=option("The workbook's sheet, by name or number.", "NAME"),
    sep=option("The column separator, if it is not found.", "CHAR"),
    decimal=option("The decimal mark, where 1,234 could mean either.", type=click.Choice([".", ","])),
    dates=option(
        "The order in dates such as 01/02/24; 'my' for Jan-24.",
        type=click.Choice(["dmy", "mdy", "ymd", "my"]),
    ),
    first_year=option("The earliest year that two digits stand for.  [default: 1969]", "YEAR", int),
    summary_rows=option(
        "What to do with rows labelled Total, Mean and the like.", type=click.Choice(["keep", "drop"])
    ),
    encoding=option("The text encoding, if it is not found.", "NAME"),
    header=option("The header's line number, or 0 for none.", "LINE", int),
    scheduler=option("Read the files on this Dask cluster.", "ADDRESS"),
)

MODEL = Flags(
    degree=option("Fit powers up to N, or choose with 'auto'.", "N", number_or_text),
    no_intercept=switch("Fit through the origin."),
    weights=option("The column of weights (1/variance).", "COL"),
    counts=option("The column that says how often each row occurs.", "COL"),
    missing=option("What to do with incomplete rows.  [default: drop]", type=click.Choice(["drop", "raise"])),
    ridge=option("A ridge penalty, or 'auto'.", "PENALTY", number_or_text),
    cov=option("Robust errors: HC0, HC1, HC2, HC3 or HAC.", "KIND"),
    lags=option("The lags for --cov HAC.", "N", int),
    cluster=option("Cluster the errors by this column; twice for two ways.", "COL", multiple=True),
)

LEVEL = click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' coverage.")
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON, with null for what is undefined.")
OUTPUT = click.option(
    "--output", "-o", metavar="OUT", help="Write the table to a .csv, .tsv, .json, .jsonl or .parquet file."
)


def model_options(values: dict[str, Any]) -> dict[str, Any]:
    options = MODEL.given(values)
    if options.pop("no_intercept", False):
        options["intercept"] = False
    return options
