"""Arithmetic and conditions on columns, as steps in postfix order, and their values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fitline.formula.names import quote
from fitline.formula.operations import Condition, Floats, HasLevel, Label, Operation, Unlearned

# Push a column, push a number, or apply a function to the top of the stack.
Step: TypeAlias = str | float | np.ufunc | Operation


@dataclass(frozen=True)
class Expression:
    """One number per row, worked out from the data's columns."""

    source: str  # as a formula spells it, which tells log(x) from a column named `log(x)`
    text: str = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    column: str | None = field(compare=False)
    steps: tuple[Step, ...] = field(hash=False, repr=False)  # they tell apart what two fits have learned
    # Whether it speaks of the calendar, so that its dates are wanted as local times rather than as instants.
    is_local: bool = field(default=False, compare=False, repr=False)

    @staticmethod
    def of_column(name: str) -> Expression:
        return Expression(quote(name), name, (name,), name, (name,))

    @staticmethod
    def of_steps(source: str, steps: Iterable[Step], is_local: bool = False) -> Expression:
        steps = tuple(steps)
        read = (step.column if isinstance(step, HasLevel) else step for step in steps)
        columns = tuple(dict.fromkeys(name for name in read if isinstance(name, str)))
        return Expression(source, source, columns, None, steps, is_local)

    def then(self, source: str, *steps: Step) -> Expression:
        """A function of this expression."""
        return Expression.of_steps(source, (*self.steps, *steps), self.is_local)

    @cached_property
    def numeric_columns(self) -> tuple[str, ...]:
        """The columns that are read as numbers or dates. The others are only compared with levels."""
        return tuple(dict.fromkeys(step for step in self.steps if isinstance(step, str)))

    @property
    def levels(self) -> dict[int, Label]:
        """The name of each value, if this gives categories, as month(date) does."""
        return self.steps[-1].levels if isinstance(self.steps[-1], Operation) else {}

    @property
    def is_condition(self) -> bool:
        return isinstance(self.steps[-1], Condition)

    @property
    def unlearned(self) -> list[Unlearned]:
        return [step for step in self.steps if isinstance(step, Unlearned)]

    @np.errstate(all="ignore")
    def evaluate(
        self, lookup: Callable[[str], Floats], has_level: Callable[[str, str], Floats] | None = None
    ) -> Floats:
        """The values, with NaN or infinity wherever the arithmetic gives them.

        `has_level(column, level)` gives 1, 0 or NaN for each row.
        """
        stack: list[Floats] = []
        for step in self.steps:
            if isinstance(step, HasLevel):
                assert has_level is not None
                stack.append(has_level(step.column, step.level))
            elif isinstance(step, np.ufunc | Operation):
                stack[-step.nin :] = [_apply(step, stack[-step.nin :])]
            else:
                stack.append(np.asarray(lookup(step) if isinstance(step, str) else step, dtype=np.float64))
        return stack[0]


def _apply(function: np.ufunc | Operation, operands: list[Floats]) -> Floats:
    values: Floats = function(*operands)
    if function is np.power:  # NaN^0 and 1^NaN are 1, which would hide a missing value
        return np.where(np.isnan(operands[0]) | np.isnan(operands[1]), np.nan, values)
    return values
