"""The algebra of terms: '+', '-', ':', '*', '^' and '.', expanded in R's order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fitline.formula.atoms import (
    Atom,
    Column,
    Monomial,
    Polynomial,
    Spline,
    atom_of,
    degree_of,
    expressions_in,
)
from fitline.formula.compiler import Scope, expression_of, misplaced_string
from fitline.formula.expression import Expression
from fitline.formula.limits import STEPS_PER_TERM, check_interaction, most_terms, too_many_terms
from fitline.formula.messages import Mistake, shown
from fitline.formula.tokens import Token
from fitline.formula.tree import (
    Call,
    Chain,
    Comparison,
    Denial,
    Dot,
    Listing,
    Logic,
    Name,
    Negation,
    Node,
    Number,
    Power,
    String,
)

# An ordered set of terms, each a set of atoms' numbers.
_Terms = dict[frozenset[int], None]


@dataclass(frozen=True)
class Expansion:
    atoms: tuple[Atom, ...]  # those in use, in order of first mention
    products: tuple[tuple[Atom, ...], ...]  # in the order typed
    intercept: bool


def expand(node: Node, scope: Scope, others: Sequence[str]) -> Expansion:
    """Expand the right side of a formula, in which '.' stands for the columns `others`."""
    expander = _Expander(scope, others)
    terms = expander.sum(node, adding=True)
    if len(terms) > expander.limit:
        raise too_many_terms(expander.limit)
    atoms = list(expander.numbers)
    return Expansion(
        atoms=tuple(atoms[number] for number in sorted(frozenset().union(*terms))),
        products=tuple(tuple(atoms[number] for number in term) for term in terms),
        intercept=expander.intercept,
    )


class _Expander:
    def __init__(self, scope: Scope, others: Sequence[str]) -> None:
        self._scope = scope
        self._others = others
        self._steps = 0
        self._has_dot = False
        self._polynomials_holding: dict[Atom, set[int]] = {}
        self.numbers: dict[Atom, int] = {}
        self.intercept = True
        self.limit = most_terms(len(scope.names))

    def sum(self, node: Node, adding: bool | None) -> _Terms:
        """`adding` says what a 1 does to the intercept. It is None in an interaction, which allows no 1."""
        signed = [(True, node)]
        if isinstance(node, Chain) and node.is_sum:
            signed = [(True, node.first), *((sign.kind == "+", operand) for sign, operand in node.rest)]
        terms: _Terms = {}
        removed: _Terms = {}
        previous: Node | None = None
        for plus, operand in signed:
            while isinstance(operand, Negation):
                plus, operand = not plus, operand.operand
            found = self._operand(operand, None if adding is None else adding == plus)
            if plus:
                self._add(terms, found)
                previous = operand if found else None
            else:
                absent = [term for term in found if term not in terms and term not in removed]
                self._remove(terms, found, operand)
                if not all(map(self._is_left_out_of_dot, absent)):
                    raise self._nothing_to_remove(previous, operand)
                removed |= found
        return terms

    def _operand(self, node: Node, adding: bool | None) -> _Terms:
        match node:
            case Number(value=0 | 1) if adding is not None:
                self.intercept = adding == (node.value == 1)
                return {}
            case Chain() if not node.is_sum:
                return self._product(node)
            case Chain():
                return self.sum(node, adding)
            case Power(base=Chain() | Dot()):
                return self._crossed(self._operand(node.base, None), degree_of(node.exponent))
            case Logic(word="or", operands=[Number() | Chain() | Name(), *_]):
                raise Mistake(
                    "There are no random effects. For an intercept per group, write y ~ x | group. "
                    "For a condition, write I(a or b).",
                    node.at,
                )
            case Listing():
                raise Mistake("Terms are joined with '+', not with commas.", node.at)
            case Name() | Call() | Power(base=Name() | Call() | Power()) | Comparison() | Logic() | Denial():
                return {self._term_of(atom_of(node, self._scope)): None}
            case Dot():
                return self._other_columns(node)
            case String():
                raise misplaced_string(node)
        raise Mistake(
            "Arithmetic goes inside I(), as in I(2 * x), and a name that is a number goes in backticks. "
            "Only '0 +', '1 +' and '- 1' stand alone, for the intercept.",
            node.at,
        )

    def _other_columns(self, dot: Dot) -> _Terms:
        if not self._others:
            raise Mistake("'.' stands for the other columns, but there are none.", dot.at)
        self._has_dot = True
        self._spend(10 * len(self._others))  # making an atom costs about ten unions
        return self._add({}, (self._term_of(Column(Expression.of_column(name))) for name in self._others))

    def _term_of(self, atom: Atom) -> frozenset[int]:
        number = self.numbers.setdefault(atom, len(self.numbers))
        if isinstance(atom, Spline):
            self._spend(STEPS_PER_TERM * len(atom.columns))
        if isinstance(atom, Polynomial):
            powers: list[Atom] = [
                Monomial(((atom.expression, power),)) for power in range(1, atom.degree + 1)
            ]
            for part in (Column(atom.expression), *powers):
                self._polynomials_holding.setdefault(part, set()).add(number)
        return frozenset([number])

    def _product(self, chain: Chain) -> _Terms:
        terms = self._operand(chain.first, None)
        for sign, operand in chain.rest:
            if sign.kind == "/":
                raise Mistake("To divide, write I(a / b). To nest b within a, write a + a:b.", sign.at)
            right = self._operand(operand, None)
            pairs = self._interactions(terms, right)
            terms = pairs if sign.kind == ":" else self._add(self._add(terms, right), pairs)
        return terms

    def _crossed(self, terms: _Terms, order: int) -> _Terms:
        crossed = terms
        for _ in range(order - 1):
            crossed = self._interactions(terms, crossed)
        return crossed

    def _interactions(self, left: _Terms, right: _Terms) -> _Terms:
        terms = self._add({}, (a | b for a in left for b in right))
        check_interaction(max(map(len, terms), default=0))
        return terms

    def _add(self, terms: _Terms, more: Iterable[frozenset[int]]) -> _Terms:
        for term in more:
            terms[term] = None
            self._spend(1)
            if len(terms) > 2 * self.limit:  # with room for a later '-' to bring it under the limit
                raise too_many_terms(self.limit)
        return terms

    def _remove(self, terms: _Terms, unwanted: _Terms, node: Node) -> None:
        for term in unwanted:
            terms.pop(term, None)
        # Silently keeping a term that was to be removed would fit another model than the one asked for.
        self._spend(len(self._polynomials_holding))
        for part, polynomials in self._polynomials_holding.items():
            if (number := self.numbers.get(part)) is None:
                continue
            self._spend(len(unwanted) * len(polynomials))
            holding = (term - {number} for term in unwanted if number in term)
            if any(rest | {polynomial} in terms for rest in holding for polynomial in polynomials):
                raise Mistake("This is part of a poly(). List the powers to keep instead: x + x^3.", node.at)

    def _is_left_out_of_dot(self, term: frozenset[int]) -> bool:
        """Whether '.' has already left the term out, as in `. - w` where w holds the weights."""
        if not self._has_dot:
            return False
        self._spend((len(self.numbers) + len(self._others)) // 10)
        atoms = list(self.numbers)
        columns = {name for number in term for part in expressions_in(atoms[number]) for name in part.columns}
        return not columns.issubset(self._others)

    def _nothing_to_remove(self, previous: Node | None, node: Node) -> Mistake:
        message = "'-' removes a term, but this one is not among the terms before it."
        minus = Token("-", "-", node.at)
        difference = (
            Negation(node.at, node) if previous is None else Chain(node.at, previous, ((minus, node),))
        )
        with suppress(Mistake):  # not every term is arithmetic
            message += f" To subtract, write {shown(expression_of(difference, self._scope).source)}."
        return Mistake(message, node.at)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > STEPS_PER_TERM * self.limit:
            raise too_many_terms(self.limit)
