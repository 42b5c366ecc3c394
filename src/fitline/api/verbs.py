"""What the fitting verbs share: their options are checked, and shown by `help`, from `fitline.options`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fitline.options import FitOptions, options_of
from fitline.sources import ReadOptions

Verb = TypeVar("Verb", bound=Callable[..., Any])

READING = tuple(ReadOptions.__annotations__)


def checked(verb: str, options: Mapping[str, Any]) -> FitOptions:
    return FitOptions(verb, options, READING)


def with_options(verb: Verb) -> Verb:
    """Spell out a verb's `**options` in its signature and its docstring."""
    signature, options = inspect.signature(verb), options_of(verb.__name__)
    *own, rest = signature.parameters.values()
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options.items()
        if name not in signature.parameters
    ]
    verb.__signature__ = signature.replace(parameters=[*own, rest])  # type: ignore[attr-defined]
    lines = [
        f"    {name}: {option.help}" + (" Give values or a column's name." if option.columns else "")
        for name, option in options.items()
    ]
    lines.append(f"    options: How to read the data: {', '.join(READING)}.")
    verb.__doc__ = "\n".join([inspect.cleandoc(verb.__doc__ or ""), "", "Options:", *lines])
    return verb
