"""From expanded terms and the kinds of their columns to a plan."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from fitline.errors import FormulaError
from fitline.formula.atoms import Atom, Category, Column, Monomial, Polynomial, expressions_in
from fitline.formula.coding import Shape, shape_of, shiftable, with_contrasts
from fitline.formula.expansion import Expansion
from fitline.formula.expression import Expression
from fitline.formula.limits import MAX_DEGREE, MAX_TERMS, check_interaction, too_many_terms
from fitline.formula.messages import shown
from fitline.formula.plan import INTERCEPT, Factor, Plan, Term
from fitline.formula.spelling import CATEGORICAL, Part, Product, formula_text, label_of


def assemble(response: Expression | None, expansion: Expansion, kinds: Mapping[str, str]) -> Plan:
    builder = _TermBuilder()
    kept = [parts for parts in sorted(_settled(expansion, kinds), key=len) if builder.add(parts)]
    terms = [INTERCEPT] * expansion.intercept + with_contrasts(builder.terms(), expansion.intercept)
    variables = tuple(builder.variables)
    factors = tuple(Factor(part.expression.text, part.expression, part.base) for part in builder.factors)
    inputs = (*variables, *(factor.expression for factor in factors))
    _check_model(response, inputs, terms)
    predictor_columns = columns_of(used for parts in kept for part in parts for used in expressions_in(part))
    return Plan(
        text=formula_text(response, expansion.intercept, kept, kinds),
        response=response,
        variables=variables,
        factors=factors,
        terms=tuple(terms),
        intercept=expansion.intercept,
        shiftable=shiftable(terms, len(variables)),
        columns=columns_of((*inputs, response)) if response else columns_of(inputs),
        predictor_columns=predictor_columns,
    )


def columns_of(expressions: Iterable[Expression]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for expression in expressions for column in expression.columns))


def _settled(expansion: Expansion, kinds: Mapping[str, str]) -> list[Product]:
    """Make each bare column a number or a category, and give each category its one baseline."""
    bases = _baselines(expansion.atoms)
    part_of = {atom: _settle(atom, kinds, bases) for atom in expansion.atoms}
    # Two atoms, such as g and C(g), can settle to one part. It ranks by the earlier mention.
    rank = {part: position for position, part in enumerate(dict.fromkeys(part_of.values()))}
    return [
        tuple(sorted({part_of[atom] for atom in atoms}, key=rank.__getitem__)) for atoms in expansion.products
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
            if power == 1:
                return Monomial(((expression, 1),))
            if expression.column is not None and kinds[expression.column] == "text":
                raise FormulaError(
                    f"{shown(expression.source)} holds text, so it has no powers. "
                    "If it should hold numbers, look for a cell that is not one."
                )
    return atom


class _TermBuilder:
    """Numbers the variables and factors as they come, and keeps the first of any terms that are equal."""

    def __init__(self) -> None:
        self.variables: dict[Expression, int] = {}
        self.factors: dict[Category, int] = {}
        self._found: dict[Shape, tuple[Term, Product]] = {}
        self._n_formed = 0

    def add(self, parts: Product) -> bool:
        """Whether the product brought anything new."""
        n_before = len(self._found)
        for pieces in _single_powers(parts):
            term = self._term(pieces)
            self._found.setdefault(shape_of(term), (term, parts))
            self._n_formed += 1
            if len(self._found) > MAX_TERMS or self._n_formed > 4 * MAX_TERMS:
                raise too_many_terms()
        return len(self._found) > n_before

    def terms(self) -> list[Term]:
        return [
            replace(term, label=":".join(map(self._label, parts))) for term, parts in self._found.values()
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
    """The product with each poly() replaced by each of its powers. As in R, the first varies fastest."""
    choices: list[Sequence[Monomial | Category]] = [
        [Monomial(((part.expression, power),)) for power in range(1, part.degree + 1)]
        if isinstance(part, Polynomial)
        else [part]
        for part in reversed(parts)
    ]
    return (pieces[::-1] for pieces in product(*choices))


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
