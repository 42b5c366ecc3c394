"""From expanded terms and the kinds of their columns to a plan."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from operator import and_

import numpy as np

from fitline.errors import FormulaError
from fitline.formula.atoms import Atom, Category, Column, Monomial, Offset, Polynomial, Spline, expressions_in
from fitline.formula.coding import Shape, shape_of, shiftable, with_contrasts
from fitline.formula.expansion import Expansion
from fitline.formula.expression import Expression
from fitline.formula.limits import MAX_DEGREE, check_interaction, most_terms, too_many_terms
from fitline.formula.messages import shown
from fitline.formula.names import quote
from fitline.formula.plan import INTERCEPT, Factor, Learned, Plan, Term
from fitline.formula.spelling import CATEGORICAL, Part, Product, formula_text, label_of, terms_text


@dataclass(frozen=True, eq=False)
class Draft:
    """As much of a plan as the names alone decide. It hashes by identity, which keeps look-ups quick."""

    response: Expression | None
    parts: tuple[Expansion, ...]  # the predictors, and then any endogenous terms and their instruments
    absorbed: tuple[tuple[str, ...], ...] = ()
    learned: Learned = ()

    @cached_property
    def atoms(self) -> list[Atom]:
        return [atom for part in self.parts for atom in part.atoms]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """Those whose kinds bear on the plan."""
        return columns_of(expression for atom in self.atoms for expression in expressions_in(atom))

    @cached_property
    def bare_columns(self) -> tuple[str, ...]:
        return columns_of(atom.expression for atom in self.atoms if isinstance(atom, Column))


def assemble(draft: Draft, kinds: Mapping[str, str]) -> Plan:
    response, builder, bases = draft.response, _TermBuilder(most_terms(len(kinds))), _baselines(draft.atoms)
    # Fixed effects hold the intercept, so beside them factors always drop their baselines.
    intercept = draft.parts[0].intercept or bool(draft.absorbed)
    offsets = _offsets(draft.parts[0])
    kept = [builder.add_part(sorted(_settled(part, kinds, bases), key=len)) for part in draft.parts]
    if any(_offsets(part) or not part.intercept or not part.products for part in draft.parts[1:]):
        raise FormulaError(
            "Endogenous terms and instruments are terms joined by '+', with no intercept or offset."
        )

    text = formula_text(response, intercept, kept[0], kinds, offsets)
    if draft.absorbed:
        text += " | " + " + ".join(":".join(map(quote, names)) for names in draft.absorbed)
    if kept[1:]:
        text += " | " + " ~ ".join(terms_text(True, products, kinds) for products in kept[1:])

    def coded(*parts: int) -> list[Term]:
        return [INTERCEPT] * intercept + with_contrasts(builder.terms(parts), intercept)

    variables = tuple(builder.variables)
    factors = tuple(Factor(part.expression.text, part.expression, part.base) for part in builder.factors)
    inputs = (*variables, *(factor.expression for factor in factors), *offsets)
    absorbed = [Expression.of_column(name) for names in draft.absorbed for name in names]
    terms = coded(0, 1)
    predictors = (
        used for products in kept[:2] for parts in products for part in parts for used in expressions_in(part)
    )
    plan = Plan(
        text=text,
        response=response,
        variables=variables,
        factors=factors,
        terms=tuple(terms),
        intercept=intercept,
        shiftable=shiftable(terms, len(variables)),
        columns=columns_of((*inputs, *absorbed, *([response] if response else []))),
        predictor_columns=columns_of((*predictors, *absorbed)),
        offset=_total(offsets),
        learned=draft.learned,
        absorbed=draft.absorbed,
    )
    if kept[1:]:
        plan = _with_instruments(plan, coded(0, 2), len(coded(0)))
    _check_model(response, (*inputs, *absorbed), (plan.instrumented or plan).terms)
    return plan


def _with_instruments(plan: Plan, first_stage: Sequence[Term], n_exogenous: int) -> Plan:
    """`plan` has the instruments' inputs, but not yet their terms."""
    both = tuple(map(and_, plan.shiftable, shiftable(first_stage, len(plan.variables))))
    plan = replace(plan, shiftable=both, n_endogenous=len(plan.terms) - n_exogenous)
    n_variables = len({variable for term in plan.terms for variable, _ in term.powers})
    n_factors = len({factor for term in plan.terms for factor, _ in term.factors})
    return replace(
        plan,
        variables=plan.variables[:n_variables],
        factors=plan.factors[:n_factors],
        shiftable=both[:n_variables],
        instrumented=replace(plan, terms=(*plan.terms, *first_stage[n_exogenous:])),
    )


def columns_of(expressions: Iterable[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for expression in expressions for column in expression.columns))


def _offsets(expansion: Expansion) -> list[Expression]:
    offsets = []
    for atoms in expansion.products:
        offsets += (found := [atom.expression for atom in atoms if isinstance(atom, Offset)])
        if found and len(atoms) > 1:
            raise FormulaError(
                "An offset has no coefficient, so it cannot be in an interaction. Add it with '+'."
            )
    return offsets


def _total(parts: Sequence[Expression]) -> Expression | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    steps = [*parts[0].steps, *(step for part in parts[1:] for step in (*part.steps, np.add))]
    source = f"I({' + '.join(part.source for part in parts)})"
    return Expression.of_steps(source, steps, any(part.is_local for part in parts))


def _settled(
    expansion: Expansion, kinds: Mapping[str, str], bases: Mapping[Expression, str]
) -> list[Product]:
    """Make each bare column a number or a category, and give each category its one baseline."""
    part_of: dict[Atom, Part] = {
        atom: _settle(atom, kinds, bases) for atom in expansion.atoms if not isinstance(atom, Offset)
    }
    # Two atoms, such as g and C(g), can settle to one part. It ranks by the earlier mention.
    rank = {part: position for position, part in enumerate(dict.fromkeys(part_of.values()))}
    return [
        tuple(sorted({part_of[atom] for atom in atoms}, key=rank.__getitem__))
        for atoms in expansion.products
        if atoms[0] in part_of
    ]


def _baselines(atoms: Iterable[Atom]) -> dict[Expression, str]:
    bases: dict[Expression, str] = {}
    for atom in atoms:
        if isinstance(atom, Category) and atom.base is not None:
            first = bases.setdefault(atom.expression, atom.base)
            if first != atom.base:
                raise FormulaError(
                    f"{shown(atom.expression.source)} is given two baselines, "
                    f"'{shown(first)}' and '{shown(atom.base)}'. Keep one."
                )
    return bases


def _settle(atom: Atom, kinds: Mapping[str, str], bases: Mapping[Expression, str]) -> Part:
    match atom:
        case Column(expression) if kinds[expression.text] not in CATEGORICAL:
            return Monomial(((expression, 1),))
        case Column(expression) | Category(expression):
            return Category(expression, bases.get(expression))
        case Polynomial(expression, power) | Monomial([(expression, power)]):
            if power == 1 and expression.is_condition:
                return Category(expression, bases.get(expression))
            if power == 1:
                return Monomial(((expression, 1),))
            if expression.column is not None and kinds[expression.column] == "text":
                raise FormulaError(
                    f"{shown(expression.source)} holds text, so it has no powers. "
                    "If it should hold numbers, look for a cell that is not one."
                )
    assert not isinstance(atom, Offset)
    return atom


class _TermBuilder:
    """Numbers the variables and factors as they come, and keeps the first of any terms that are equal."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.variables: dict[Expression, int] = {}
        self.factors: dict[Category, int] = {}
        self._found: dict[Shape, tuple[Term, Product, int]] = {}
        self._n_formed = self._n_parts = 0

    def add_part(self, products: Sequence[Product]) -> list[Product]:
        """Add the products between two of the formula's bars, and give those that brought anything new."""
        kept = [parts for parts in products if self._add(parts)]
        self._n_parts += 1
        return kept

    def _add(self, parts: Product) -> bool:
        n_before = len(self._found)
        for pieces in _single_powers(parts):
            term = self._term(pieces)
            if self._found.setdefault(shape_of(term), (term, parts, self._n_parts))[2] != self._n_parts:
                raise FormulaError(
                    f"{shown(':'.join(map(label_of, pieces)))} is in two parts of the formula. A term is one of "
                    "three: a plain predictor, endogenous, or an instrument. Write y ~ x | educ ~ near."
                )
            self._n_formed += 1
            if len(self._found) > self._limit or self._n_formed > 4 * self._limit:
                raise too_many_terms(self._limit)
        return len(self._found) > n_before

    def terms(self, of_parts: Sequence[int]) -> list[Term]:
        return [
            replace(term, label=":".join(map(self._label, parts)))
            for term, parts, where in self._found.values()
            if where in of_parts
        ]

    def _label(self, part: Part) -> str:
        also_a_number = isinstance(part, Category) and part.expression in self.variables
        return f"C({label_of(part)})" if also_a_number else label_of(part)

    def _term(self, pieces: Sequence[Monomial | Category]) -> Term:
        powers: Counter[int] = Counter()
        factors = []
        for piece in pieces:
            if isinstance(piece, Category):
                factors.append((self.factors.setdefault(piece, len(self.factors)), False))
            else:
                for variable, power in piece.powers:
                    powers[self.variables.setdefault(variable, len(self.variables))] += power
        check_interaction(len(powers) + len(factors))
        name_parts = tuple((label_of(piece), isinstance(piece, Category)) for piece in pieces)
        if max(powers.values(), default=0) > MAX_DEGREE:
            name = shown(":".join(text for text, _ in name_parts))
            raise FormulaError(f"The highest degree allowed is {MAX_DEGREE}, and {name} is above it.")
        return Term("", tuple(sorted(powers.items())), tuple(factors), name_parts)


def _single_powers(parts: Product) -> Iterator[Sequence[Monomial | Category]]:
    """The product with each poly() or ns() replaced by each of its columns. As in R, the first varies fastest."""
    return (pieces[::-1] for pieces in product(*map(_columns, reversed(parts))))


def _columns(part: Part) -> Sequence[Monomial | Category]:
    if isinstance(part, Polynomial):
        return [Monomial(((part.expression, power),)) for power in range(1, part.degree + 1)]
    if isinstance(part, Spline):
        return [Monomial(((column, 1),)) for column in part.columns]
    return [part]


def _check_model(response: Expression | None, inputs: Sequence[Expression], terms: Sequence[Term]) -> None:
    if not terms:
        raise FormulaError(
            "The formula leaves nothing to fit. Add a predictor, or keep the intercept: y ~ 1."
        )
    if response is not None and response in inputs:
        raise FormulaError(f"{shown(response.source)} is the response, so it cannot also be a predictor.")
    names = Counter(term.column_name(["..."] * len(term.factors)) for term in terms)
    name, count = names.most_common(1)[0]
    if count > 1:
        raise FormulaError(f"Two different terms would both be named '{shown(name)}'. Rename that column.")
