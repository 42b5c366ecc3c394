"""Reading a saved model's JSON with every field checked, since the kernels trust the shapes they are given."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fitline.errors import ModelFileError

T = TypeVar("T")
LONGEST_NAME = 200  # in a message


class Fields:
    def __init__(self, document: Any, where: str = "") -> None:
        if not isinstance(document, dict):
            raise ModelFileError(f"{where.rstrip('.') or 'it'} must be an object")
        self._document, self._where = document, where

    def require(self, holds: Any, key: str, rule: str) -> None:
        if not holds:
            raise ModelFileError(f"{(self._where + key)[:LONGEST_NAME]} must {rule}")

    def __contains__(self, key: str) -> bool:
        return key in self._document

    def has(self, key: str) -> bool:
        self.require(key in self._document, key, "be present")
        return self._document[key] is not None

    def get(self, key: str, kind: type[T]) -> T:
        self.require(self.has(key) and type(self._document[key]) is kind, key, f"be of type {kind.__name__}")
        return self._document[key]  # type: ignore[no-any-return]

    def optional(self, key: str, kind: type[T]) -> T | None:
        return self.get(key, kind) if self.has(key) else None

    def part(self, key: str) -> Fields:
        return Fields(self.get(key, dict), f"{self._where}{key}.")

    def parts(self, key: str) -> list[Fields]:
        return [Fields(part, f"{self._where}{key}.") for part in self.get(key, list)]

    def choice(self, key: str, *choices: Any) -> Any:
        self.require(self.get(key, str) in choices, key, f"be one of {', '.join(choices)}")
        return self._document[key]

    def texts(self, key: str) -> tuple[str, ...]:
        self.require(all(type(text) is str for text in self.get(key, list)), key, "hold only text")
        return tuple(self._document[key])

    def levels(self, key: str) -> tuple[str | int | float | bool, ...]:
        values = self.get(key, list)
        self.require(all(type(value) in (str, int, float, bool) for value in values), key, "hold labels")
        self.require(len(set(map(str, values))) == len(values), key, "hold no label twice")
        return tuple(values)

    def count(self, key: str, least: int = 0) -> int:
        self.require(least <= self.get(key, int) < 2**63, key, f"be a whole number, {least} or more")
        return self._document[key]  # type: ignore[no-any-return]

    def number(self, key: str, least: float = -math.inf) -> float:
        value = float(self.numbers(key, ()))
        self.require(value >= least, key, f"be {least} or more")
        return value

    def number_or(self, key: str, otherwise: float, least: float = 0.0) -> float:
        return self.number(key, least) if self.has(key) else otherwise

    def numbers(self, key: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
        """Finite numbers, in nested lists of this shape; None stands for any length."""
        try:
            values = np.array(self._document.get(key))
        except (ValueError, OverflowError):
            values = np.array(None)
        fits = values.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, values.shape, strict=True)
        )
        rule = f"be finite numbers of shape {shape}" if shape else "be a finite number"
        self.require(fits and values.dtype.kind in "if" and np.isfinite(values).all(), key, rule)
        return values.astype(np.float64)

    def whole_numbers(self, key: str, length: int | None, least: int, most: int) -> NDArray[Any]:
        values = self.numbers(key, (length,))
        holds = ((values == np.floor(values)) & (values >= least) & (values <= most)).all()
        self.require(holds, key, f"be whole numbers from {least} to {most}")
        return values.astype(np.int64)
