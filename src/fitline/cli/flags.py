"""The flags that several commands share. Each is named after the library's option."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import click

from fitline.options import OPTIONS, Option, options_of

ALSO_SPELLED = {"q": ("--quantile",)}


class Flags:
    """A set of options, applied as one decorator."""

    def __init__(self, **options: dict[str, Any]) -> None:
        self._options, self.names = options, tuple(options)

    def __call__(self, command: Callable[..., Any]) -> Callable[..., Any]:
        for name, settings in reversed(self._options.items()):
            settings = {"default": None, **settings}
            spellings = (*ALSO_SPELLED.get(name, ()), settings.pop("spelled", flag_of(name)))
            command = click.option(*spellings, name, **settings)(command)
        return command

    def given(self, values: dict[str, Any]) -> dict[str, Any]:
        """Those of this set that the user gave."""
        return {name: values[name] for name in self._options if values.get(name) not in (None, ())}


def with_headings(headings: dict[str, str]) -> type[click.Command]:
    """A command whose help starts a new section at each of these flags."""

    class Sectioned(click.Command):
        def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
            sections: list[tuple[str, list[tuple[str, str]]]] = [("Options", [])]
            for flag in self.get_params(context):
                if flag.name in headings:
                    sections.append((headings[flag.name], []))
                sections[-1][1].extend(filter(None, [flag.get_help_record(context)]))
            for heading, records in sections:
                with formatter.section(heading):
                    formatter.write_dl(records)

    return Sectioned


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
    na=option(
        "A word or code that means missing; repeat it for more, or give '' for none.", "TEXT", multiple=True
    ),
    first_year=option("The earliest year that two digits stand for.  [default: 1969]", "YEAR", int),
    summary_rows=option(
        "What to do with rows labelled Total, Mean and the like.", type=click.Choice(["keep", "drop"])
    ),
    encoding=option("The text encoding, if it is not found.", "NAME"),
    header=option("The header's line number, or 0 for none.", "LINE", int),
    scheduler=option("Read the files on this Dask cluster.", "ADDRESS"),
)


# Values that are never read as numbers.
TEXTS = ("COLS", "CONDITION", "NAME")


def listed_values(context: click.Context, flag: click.Parameter, texts: tuple[str, ...]) -> Any:
    """One value, a list of them, or a dict from items such as k=2 and k=0:10. Commas also part the items."""
    items = [item.strip() for text in texts for item in text.split(",")]
    if "=" not in str(flag.metavar):
        return (
            list(map(number_or_text, items))
            if len(items) > 1
            else number_or_text(items[0])
            if items
            else None
        )
    found: dict[str, Any] = {}
    for name, _, value in (item.partition("=") for item in items):
        ends = [number_or_text(end) if end else None for end in value.split(":")]
        if not value or len(ends) != 1 + str(flag.metavar).count(":") or name.strip() in found:
            raise click.BadParameter(f"give each name once, as {flag.metavar}.")
        found[name.strip()] = tuple(ends) if len(ends) > 1 else ends[0]
    return found or None


def flags_for(options: dict[str, Option[Any]]) -> Flags:
    """The flags of some of the library's options."""
    flags = {}
    for name, own in options.items():
        if own.columns:
            again = " Repeat it for more." if own.columns > 1 else ""
            kind = number_or_text if name == "sigma" else str  # one number may stand for every row's
            flags[name] = option(own.help + again, "COL", kind, multiple=own.columns > 1)
        elif own.metavar.endswith("..."):
            each = own.metavar.removesuffix("...")
            flags[name] = option(
                own.help + " Repeat it for more.", each, multiple=True, callback=listed_values
            )
        elif own.metavar:
            flags[name] = option(own.help, own.metavar, str if own.metavar in TEXTS else number_or_text)
        elif own.default is not False:
            flags[name] = switch(own.help) | {"spelled": f"{flag_of(name)}/{flag_of('no_' + name)}"}
        else:
            flags[name] = switch(own.help)
    return Flags(**flags)


MODELS = Flags(
    logistic=switch("Fit the probability of each of the response's classes."),
    curve=switch("Fit a nonlinear formula, whose names that are not columns are its parameters."),
    robust=switch("Fit a line that outliers cannot pull."),
    lasso=switch("Choose terms by the lasso or the elastic net."),
)
TYPED = Flags(
    x=option("In place of a file: the values of x, parted by commas.", "1,2,3"),
    y=option("The values of y.", "2,4,5"),
)
EVERY_OPTION = flags_for(OPTIONS)
LEAST_SQUARES = flags_for(options_of("fit"))

LEVEL = click.option("--level", type=float, default=0.95, show_default=True, help="The intervals' coverage.")
SCALE = click.option(
    "--scale",
    type=click.Choice(["response", "original", "link"]),
    default="response",
    help="Answer in a transformed response's own units (original), or as the linear predictor (link).",
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON, with null for what is undefined.")
OUTPUT = click.option(
    "--output",
    "-o",
    metavar="OUT",
    help="Write the table to a file: rows as .csv, .tsv, .json, .jsonl or .parquet; "
    "models as .txt, .md, .tex, .html, .csv or .xlsx.",
)
