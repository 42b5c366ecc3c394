"""A small table with a column of every kind, and what a plan means on it."""

from itertools import product

import pytest

from fitline.formula import bind, parse

KINDS = dict.fromkeys(["y", "x", "z", "w", "floor area"], "number") | {
    "day": "date",
    "g": "text",
    "h": "text",
    "k": "text",
    "flag": "boolean",
}
LEVELS = {"g": "abc", "h": "pq", "k": "uv", "flag": ("False", "True")}


@pytest.fixture(scope="session")
def plan_of():
    def plan_of(text, kinds=KINDS, **options):
        return bind(parse(text), list(kinds), kinds.__getitem__, **options)

    return plan_of


@pytest.fixture(scope="session")
def cells_of():
    def cells_of(plan, term, levels=LEVELS):
        """Each design column's level of each factor. As in R, the first factor varies fastest."""
        choices = []
        for index, dropped in term.factors:
            factor = plan.factors[index]
            choices.append(sorted(levels[factor.name], key=lambda level: level != factor.base)[dropped:])
        return [cell[::-1] for cell in product(*reversed(choices))]

    return cells_of


@pytest.fixture(scope="session")
def names_of(cells_of):
    def names_of(plan, levels=LEVELS):
        return [term.column_name(cell) for term in plan.terms for cell in cells_of(plan, term, levels)]

    return names_of
