"""`start=` and `bounds=`, checked against the curve."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.curve.marquardt import Box
from fitline.formula.curve import Curve
from fitline.formula.messages import shown

_EXAMPLES = {
    "start": 'start={"k": 0.5} (--start k=0.5)',
    "bounds": 'bounds={"k": (0, None)} (--bounds k=0:)',
}


def by_name(option: str, given: Any) -> dict[str, Any]:
    """From a mapping, or from text such as "a=1, b=2", as the command gives it."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given):
        return dict(given)
    texts = [given] if isinstance(given, str) else given
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        raise _must_be_like(option, given)
    pairs = [pair.partition("=") for text in texts for pair in text.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise _must_be_like(option, given)
    return {name.strip(): value.split(":") if option == "bounds" else value for name, _, value in pairs}


def start_and_box(curve: Curve, start: Any, bounds: Any) -> tuple[dict[str, float], Box]:
    box = Box.open(len(curve.parameters))
    for name, limits in by_name("bounds", bounds).items():
        if not isinstance(limits, list | tuple | np.ndarray) or len(limits) != 2:
            raise _must_be_like("bounds", limits)
        low, high = (
            otherwise if limit is None or limit == "" else _number("bounds", limit)
            for limit, otherwise in zip(limits, (-math.inf, math.inf), strict=True)
        )
        if not (low <= high and low < math.inf and high > -math.inf):
            raise FitlineError(f"The bounds of {shown(name)} leave it no value. Give the lower one first.")
        place = curve.parameters.index(name)
        box.lower[place], box.upper[place] = low, high
    values = {name: _number("start", value) for name, value in by_name("start", start).items()}
    for name, value in values.items():
        place = curve.parameters.index(name)
        if math.isinf(value) or not box.lower[place] <= value <= box.upper[place]:
            raise FitlineError(
                f"{shown(name)} starts at {value:g}; it must be finite, and within its bounds."
            )
    return values, box


def _number(option: str, value: Any) -> float:
    try:
        if isinstance(value, Real | str) and not math.isnan(float(value)):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise _must_be_like(option, value)


def _must_be_like(option: str, given: Any) -> FitlineError:
    return FitlineError(
        f"{option} gives numbers by name, as in {_EXAMPLES[option]}, not {shown(repr(given))}."
    )
