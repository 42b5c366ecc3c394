"""`shiftable` against ranks, computed exactly in the integers modulo a large prime."""

from itertools import product

import numpy as np
import pytest
from reference import CODINGS

PRIME = 2**31 - 1
CELLS = list(product("abc", "pq", "uv", ("False", "True"))) * 8
LEVEL_OF_ROW = dict(zip(("g", "h", "k", "flag"), np.array(CELLS).T, strict=True))

EXPECTED = {
    "y ~ x + z": (True, True),
    "y ~ poly(x, 5)": (True,),
    "y ~ x + I(x^2) + z^2": (True, False),
    "y ~ x + x^3": (False,),
    "y ~ x^2 + x": (False,),
    "y ~ 0 + x": (False,),
    "y ~ 0 + g + x": (True,),
    "y ~ 0 + x + g": (False,),
    "y ~ x * z": (True, True),
    "y ~ x + x:z": (False, True),
    "y ~ x + z + I(x * z) + I(x^2 * z)": (True, False),
    "y ~ poly(x, 2) * g": (True,),
    "y ~ g + g:x": (True,),
    "y ~ x + g:x": (False,),
    "y ~ g * h + g:h:x": (True,),
    "y ~ g + h + g:h:x": (False,),
}


class Span:
    def __init__(self):
        self._basis = []

    def remainder(self, column):
        for pivot, unit in self._basis:
            column = (column - column[pivot] * unit) % PRIME
        return column

    def add(self, column):
        if (column := self.remainder(column)).any():
            pivot = column.argmax()
            self._basis.append((pivot, column * pow(int(column[pivot]), -1, PRIME) % PRIME))


def design_column(plan, term, cell, values):
    column = np.ones(len(CELLS), dtype=np.int64)
    for variable, power in term.powers:
        for _ in range(power):
            column = column * values[variable] % PRIME
    for (factor, _), level in zip(term.factors, cell, strict=True):
        column = column * (LEVEL_OF_ROW[plan.factors[factor].name] == level)
    return column


def shift_keeps_every_span(plan, variable, cells_of):
    values = np.random.default_rng(0).integers(PRIME // 2, size=(len(plan.variables), len(CELLS)))
    shifted = values.copy()
    shifted[variable] += 12345
    span = Span()
    for term in plan.terms:
        for cell in cells_of(plan, term):
            span.add(design_column(plan, term, cell, values))
        if any(
            span.remainder(design_column(plan, term, cell, shifted)).any() for cell in cells_of(plan, term)
        ):
            return False
    return True


@pytest.mark.parametrize(("formula", "expected"), EXPECTED.items())
def test_common_models_get_the_exact_answer(formula, expected, plan_of, cells_of):
    plan = plan_of(formula)
    exact = tuple(shift_keeps_every_span(plan, variable, cells_of) for variable in range(len(expected)))
    assert plan.shiftable == expected == exact


def test_a_promised_shift_never_changes_the_model(plan_of, cells_of):
    promised = [(plan, v) for plan in map(plan_of, CODINGS) for v in np.flatnonzero(plan.shiftable)]
    assert len(promised) > 100
    assert [plan.text for plan, v in promised if not shift_keeps_every_span(plan, v, cells_of)] == []
