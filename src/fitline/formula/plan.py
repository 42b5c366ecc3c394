"""What a formula means for one table: the inputs to read, and how they multiply into design columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fitline.formula.expression import Expression
from fitline.formula.operations import Unlearned

# The statistics that transforms such as scale(x) took from the rows, by the transform's spelling.
Learned = tuple[tuple[str, tuple[float, ...]], ...]


@dataclass(frozen=True)
class Factor:
    name: str
    expression: Expression
    base: str | None

    @property
    def key(self) -> str:
        """The name of its labels in a batch. Made-up rows can give month(date) a level under it, with no date."""
        return f"({self.name})" if self.expression.column is None else self.expression.column


@dataclass(frozen=True)
class Term:
    """A product of powers and factors: one design column for each combination of its factors' levels."""

    label: str  # its row in the ANOVA table, which the powers of one poly() share
    powers: tuple[tuple[int, int], ...]  # (index into Plan.variables, power), sorted
    factors: tuple[tuple[int, bool], ...]  # (index into Plan.factors, whether the baseline is dropped)
    name_parts: tuple[tuple[str, bool], ...]  # (text, whether a level follows it)

    def column_name(self, levels: Sequence[str]) -> str:
        """The name of the column for one level of each of `factors`."""
        level = iter(levels)
        return ":".join(
            f"{text}[{next(level)}]" if is_factor else text for text, is_factor in self.name_parts
        )


INTERCEPT = Term("Intercept", (), (), (("Intercept", False),))


@dataclass(frozen=True)
class Plan:
    text: str  # binding this, with `learned`, to columns of the same kinds gives an equal plan
    response: Expression | None
    variables: tuple[Expression, ...]
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool
    shiftable: tuple[bool, ...]  # whether subtracting a constant keeps the span of every leading run of terms
    columns: tuple[str, ...]
    predictor_columns: tuple[str, ...]
    offset: Expression | None = None  # added to the linear predictor, with no coefficient
    learned: Learned = ()
    absorbed: tuple[tuple[str, ...], ...] = ()  # the columns of each fixed effect
    n_endogenous: int = 0  # of the terms, which come last
    # This plan with the excluded instruments' terms added at the end, and their inputs after these.
    instrumented: Plan | None = None

    @property
    def has_parts(self) -> bool:
        """Whether the formula has anything after a '|'."""
        return bool(self.absorbed or self.n_endogenous)

    @cached_property
    def inputs(self) -> tuple[Expression, ...]:
        """All that a prediction works out from a row."""
        offsets = () if self.offset is None else (self.offset,)
        return (*self.variables, *(factor.expression for factor in self.factors), *offsets)

    @cached_property
    def input_columns(self) -> tuple[str, ...]:
        """The columns that a new row needs: the predictors', and then the offset's."""
        return tuple(dict.fromkeys((*self.predictor_columns, *(self.offset.columns if self.offset else ()))))

    @cached_property
    def unlearned(self) -> tuple[Unlearned, ...]:
        """The transforms that have yet to see the rows, in the order in which they are worked out."""
        expressions = (*(self.instrumented or self).inputs, *([self.response] if self.response else []))
        return tuple(dict.fromkeys(step for expression in expressions for step in expression.unlearned))

    def __hash__(self) -> int:
        # Plans key caches, and a string remembers its hash.
        return hash(self.text)
