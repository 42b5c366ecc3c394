"""A curve's formula: arithmetic in which the names that are not columns are parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from fitline.errors import FormulaError
from fitline.formula.compiler import CONSTANTS, Scope, expression_of
from fitline.formula.derivative import is_linear
from fitline.formula.expression import Expression
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import enclose, quote
from fitline.formula.operations import HasLevel
from fitline.formula.plan import Plan
from fitline.formula.shapes import WrittenOut, write_out_shapes
from fitline.formula.syntax import Formula, parse

MAX_PARAMETERS = 50
MAX_STEPS = 600  # names, numbers and operations
MAX_CHARACTERS = 20_000
# A shorter name is within one slip of too many others for the likeness to mean anything.
SHORTEST_TYPO = 3


@dataclass(frozen=True)
class Curve:
    response: Expression
    written: Expression  # the right side, in which a parameter is a name like any column's
    parameters: tuple[str, ...]
    ordered: tuple[tuple[str, ...], ...] = ()  # pairs of parameters that could trade places, the lower first

    @cached_property
    def mean(self) -> Expression:
        """The right side, with a name among `inputs` for each number that it needs of a row."""
        steps = []
        for step in self.written.steps:
            if isinstance(step, HasLevel):
                step = "I(1 * ({} == {}))".format(quote(step.column), enclose(step.level, '"'))
            elif isinstance(step, str) and step not in self.parameters:
                step = f"I({quote(step)})"
            steps.append(step)
        return Expression.of_steps(self.written.source, steps)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.mean.columns if name not in self.parameters)

    @cached_property
    def linear(self) -> tuple[str, ...]:
        """Parameters that, given the others, a linear fit finds."""
        found: tuple[str, ...] = ()
        for name in self.parameters:
            if is_linear(self.mean, (*found, name)):
                found += (name,)
        return found

    @cached_property
    def right_side(self) -> str:
        source = self.written.source
        return source[2:-1] if source.startswith("I(") and not self.written.is_condition else source

    @property
    def text(self) -> str:
        return f"{self.response.source} ~ {self.right_side}"

    @property
    def reading_formula(self) -> str:
        """A linear formula whose variables are the inputs, by which the rows are read."""
        return f"{self.response.source} ~ {' + '.join(self.inputs)}"

    def is_read_by(self, plan: Plan) -> bool:
        sources = [f"I({v.source})" if v.column is not None else v.source for v in plan.variables]
        return sources == list(self.inputs) and plan.response == self.response and not plan.factors


def parse_curve(text: str) -> tuple[Formula, WrittenOut]:
    if len(text) > MAX_CHARACTERS:
        raise _too_long()
    try:
        written = write_out_shapes(text)
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None
    return parse(written.text), written


def bind_curve(
    text: str, names: Sequence[str], kind: Callable[[str], str], declared: Collection[str] = ()
) -> Curve:
    """The curve for a table with these column names. `declared` names are parameters, whatever the table holds.

    >>> bind_curve("rate ~ vmax * conc / (k + conc)", ["conc", "rate"], lambda name: "number").parameters
    ('vmax', 'k')
    """
    formula, written = parse_curve(text)
    if len(formula.mentioned) > MAX_STEPS:
        raise _too_long()
    if formula.left is None:
        raise FormulaError("The formula needs a response to the left of '~', as in 'y ~ a * exp(b * x)'.")
    parameters = [
        name
        for name in formula.mentioned
        if name in declared or name in written.parameters or _is_parameter(name, names, formula)
    ]
    columns = Scope(names)
    used = [column for name in formula.mentioned if name not in parameters for column in columns.alike(name)]
    kinds = {column: kind(column) for column in used}
    try:
        response = expression_of(formula.left, Scope(names, kinds))
        right = expression_of(formula.right, Scope([*names, *parameters], kinds))
    except Mistake as mistake:
        raise mistake.pointing_into(formula.text) from None
    curve = Curve(
        response, right, tuple(name for name in right.columns if name in parameters), written.ordered
    )
    _check(curve, names, declared)
    for name in right.numeric_columns:
        if name not in parameters and kinds.get(name) == "text":
            raise FormulaError(
                f"{shown(quote(name))} holds text, so it cannot be used in arithmetic. Compare it with a level, as "
                f'in ({shown(quote(name))} == "a"), or fit each group apart with fit_groups (--by).'
            )
    return curve


def _is_parameter(name: str, columns: Sequence[str], formula: Formula) -> bool:
    if name in columns or name in CONSTANTS or quote(name) != name:
        return False
    for column in columns:
        typed, known = name.casefold(), column.casefold().strip()
        if typed == known and len(name) >= SHORTEST_TYPO:
            return False  # as in any formula, a column may be typed in another case
        if (typed == known and column not in formula.mentioned) or _is_slip_for(typed, known):
            raise FormulaError(
                f"{shown(name)} is not a column, but it is close to the column {shown(quote(column))}. Correct "
                f"the spelling. If it is a parameter, rename it, or name it in start= or bounds=."
            )
    return True


def _is_slip_for(typed: str, known: str) -> bool:
    """One letter after the first is wrong, missing, extra or swapped. A numbered name, as conc0, is no slip."""
    if min(len(typed), len(known)) < SHORTEST_TYPO or typed[0] != known[0] or typed == known:
        return False
    if typed[:-1] == known and typed[-1] in "0123456789_":
        return False
    same = next((at for at, (a, b) in enumerate(zip(typed, known, strict=False)) if a != b), None)
    if same is None:
        return abs(len(typed) - len(known)) == 1
    a, b = typed[same:], known[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def _check(curve: Curve, names: Sequence[str], declared: Collection[str]) -> None:
    parameters = shown(", ".join(curve.parameters))
    if not curve.parameters:
        raise FormulaError(
            "Every name in the formula is a column, so there is nothing to fit. A curve needs parameters, as a and "
            "b in 'y ~ a * exp(b * x)'. For a linear model, use fit."
        )
    if not curve.inputs:
        raise FormulaError(
            f"The curve uses no column: {parameters} would all be parameters. The columns are: "
            f"{shown(', '.join(map(quote, names)))}."
        )
    for name in declared:
        if name not in curve.parameters:
            raise FormulaError(f"The formula has no parameter {shown(name)}. It has {parameters}.")
    for name in curve.response.columns:
        if name in curve.parameters:
            raise FormulaError(f"{shown(name)} is the response, so it cannot be a parameter too.")
    if unlearned := curve.written.unlearned:
        raise FormulaError(f"{shown(unlearned[0].source)} cannot be used in a curve. Write its numbers out.")
    if len(curve.parameters) > MAX_PARAMETERS or len(curve.mean.steps) > MAX_STEPS:
        raise _too_long()


def _too_long() -> FormulaError:
    return FormulaError(
        f"The curve is too long: the limits are {MAX_PARAMETERS} parameters, {MAX_STEPS} names, numbers and "
        f"operations, and {MAX_CHARACTERS:,} characters."
    )
