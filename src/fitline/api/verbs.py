"""What the fitting verbs share: their options are checked, and shown by `help`, from `fitline.options`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from fitline.options import FitOptions, options_of
from fitline.sources import ReadOptions

Verb = TypeVar("Verb", bound=Callable[..., Any])

READING = tuple(ReadOptions.__annotations__)


def checked(verb: str, options: Mapping[str, Any]) -> FitOptions:
    return FitOptions(verb, options, READING)


def with_options(verb: Verb) -> Verb:
    """Let a verb take `formula=`, and spell out its `**options` in its signature and its docstring."""

    @wraps(verb)
    def call(*args: Any, formula: str | None = None, **options: Any) -> Any:
        return verb(*args, **options) if formula is None else verb(formula, *args, **options)

    signature, options = inspect.signature(verb), options_of(verb.__name__)
    *own, rest = signature.parameters.values()
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options.items()
        if name not in signature.parameters
    ]
    call.__signature__ = signature.replace(parameters=[*own, rest])  # type: ignore[attr-defined]
    lines = [
        f"    {name}: {option.help}" + (" Give values or a column's name." if option.columns else "")
        for name, option in options.items()
    ]
    lines.append(f"    options: How to read the data: {', '.join(READING)}.")
    call.__doc__ = "\n".join([inspect.cleandoc(verb.__doc__ or ""), "", "Options:", *lines])
    return cast(Verb, call)
