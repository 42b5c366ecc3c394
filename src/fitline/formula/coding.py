"""Which factors drop their baseline, and which variables can be shifted without changing the model."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from operator import and_

from fitline.formula.plan import Term

Powers = tuple[tuple[int, int], ...]
Shape = tuple[Powers, frozenset[int]]

# A term's span has 2^k pieces for k factors coded in full. Past this, "not shiftable" is the safe answer.
_MOST_FULL_FACTORS = 5


def shape_of(term: Term) -> Shape:
    """What a term multiplies, whatever its spelling and coding."""
    return term.powers, frozenset(factor for factor, _ in term.factors)


def with_contrasts(terms: Sequence[Term], intercept: bool) -> list[Term]:
    """Code factors as R does (Chambers and Hastie, Statistical Models in S, chapter 2).

    A factor drops its baseline if the rest of its term is empty or lies within an earlier term.
    With no intercept, the first factor of the first term that has one keeps its baseline.
    """
    coded = []
    earlier_shapes: set[Shape] = set()
    holders: dict[Hashable, int] = {}  # for each part, the earlier terms that hold it, as bits
    for position, term in enumerate(terms):
        powers, factors = shape = shape_of(term)
        parts = {*factors, *(text for text, is_factor in term.name_parts if not is_factor)}
        coding = []
        for factor, _ in term.factors:
            within_earlier = reduce(and_, (holders.get(part, 0) for part in parts - {factor}), -1) != 0
            coding.append((factor, within_earlier or (powers, factors - {factor}) in earlier_shapes))
        coded.append(replace(term, factors=tuple(coding)) if coding else term)
        earlier_shapes.add(shape)
        for part in parts:
            holders[part] = holders.get(part, 0) | 1 << position
    return coded if intercept else _with_first_baseline(coded)


def _with_first_baseline(terms: list[Term]) -> list[Term]:
    places = ((term.label, factor) for term in terms for factor, _ in term.factors)
    label, first = next(places, (None, None))
    return [
        replace(
            term, factors=tuple((factor, dropped and factor != first) for factor, dropped in term.factors)
        )
        if term.label == label
        else term
        for term in terms
    ]


def shiftable(terms: Sequence[Term], n_variables: int) -> tuple[bool, ...]:
    """For each variable v, whether each term that holds v^k comes after terms that span it with v^(k-1)."""
    verdicts = [True] * n_variables
    earlier_shapes: set[Shape] = set()
    spanned: set[Shape] = set()
    for term in terms:
        _, factors = shape = shape_of(term)
        pieces = list(_contrast_sets(term))
        for variable, _ in term.powers:
            lower = _lowered(term.powers, variable)
            verdicts[variable] = (
                verdicts[variable]
                and (lower, factors) in earlier_shapes
                and bool(pieces)
                and all((lower, piece) in spanned for piece in pieces)
            )
        earlier_shapes.add(shape)
        spanned.update((term.powers, piece) for piece in pieces)
        if not term.powers and [dropped for _, dropped in term.factors] == [False]:
            earlier_shapes.add(((), frozenset()))  # a factor's indicators add up to the intercept
    return tuple(verdicts)


def _contrast_sets(term: Term) -> Iterator[frozenset[int]]:
    """The term's span as products of contrasts alone: a factor in full is its contrasts and a constant."""
    contrasts = frozenset(factor for factor, dropped in term.factors if dropped)
    full = [factor for factor, dropped in term.factors if not dropped]
    if len(full) <= _MOST_FULL_FACTORS:
        for size in range(len(full) + 1):
            yield from map(contrasts.union, combinations(full, size))


def _lowered(powers: Powers, variable: int) -> Powers:
    lowered = ((index, power - (index == variable)) for index, power in powers)
    return tuple((index, power) for index, power in lowered if power)
