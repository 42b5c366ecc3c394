"""The grammar.

formula     = [sum] "~" sum ["|" sum] ["|" sum "~" sum]
condition   = conjunction {"or" conjunction}
conjunction = comparison {"and" comparison}
comparison  = "not" comparison | sum ["not"] "in" list | sum {("==" | "!=" | "<" | "<=" | ">" | ">=") sum}
sum         = signed(product) {("+" | "-") signed(product)}
product     = interaction {("*" | "/") interaction}
interaction = signed(power) {":" signed(power)}
power       = operand ["^" signed(power)]
operand     = name | number | string | "." | list | name "(" arguments ")" | "(" condition ")"
list        = "[" arguments "]" | "c(" arguments ")" | "(" condition "," arguments ")"
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from fitline.formula.compiler import FUNCTIONS
from fitline.formula.limits import MAX_NESTING, MAX_REPEATED_TOKENS, check_length
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import quote, unquote
from fitline.formula.operations import CALENDAR, COMPARISONS
from fitline.formula.shapes import SHAPES
from fitline.formula.tokens import Token, tokenize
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

_CALLS = (*FUNCTIONS, *CALENDAR, "center", "scale", "cut", "ns", "offset", "I", "C", "poly")
_OTHER_SPELLINGS = {name.lower(): name for name in _CALLS} | {
    "ln": "log",
    "factor": "C",
    "as.factor": "C",
    "arctan": "atan",
    "centre": "center",
    "standardize": "scale",
    "bs": "ns",
    "cr": "ns",
    "months": "month",
    "weekdays": "weekday",
}
_PARTS = "After the predictors come fixed effects, and then instruments: y ~ x | firm + year | educ ~ near."
_WORDS = ("name", "number")
# The words are names too, so they count as signs only where a name could not stand.
_SIGNS = {"and": "&", "or": "|", "not": "!", "in": "%in%"}


@dataclass(frozen=True)
class Formula:
    """A formula that has been read, but not yet matched to any data."""

    text: str
    mentioned: tuple[str, ...] = field(compare=False)
    left: Node | None = field(compare=False, repr=False)
    right: Node = field(compare=False, repr=False)
    typed: tuple[str, ...] = field(compare=False, repr=False)  # the names whose kind bears on the meaning
    # The parts of `y ~ x | firm + industry:year | educ ~ near`, as fixest writes it.
    absorbed: tuple[tuple[Name, ...], ...] = field(compare=False, repr=False)
    instrumented: tuple[Node, Node] | None = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Callable[[str], Formula], tuple[str]]:
        return parse, (self.text,)


class Phrase(NamedTuple):
    """A condition or a piece of arithmetic that stands alone, as the value of an option."""

    node: Node
    mentioned: tuple[str, ...]


@lru_cache(maxsize=128)
def parse(text: str) -> Formula:
    """Read a formula.

    >>> parse("log(price) ~ area + `floor no`").mentioned
    ('price', 'area', 'floor no')
    """
    check_length(text)
    try:
        return _Parser(text).formula()
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None


def parse_phrase(text: str) -> Phrase:
    check_length(text)
    try:
        return _Parser(text).phrase()
    except Mistake as mistake:
        raise mistake.pointing_into(text) from None


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)
        self._position = 0
        self._depth = 0
        self._mentioned: list[str] = []
        self._typed: set[str] = set()

    def formula(self) -> Formula:
        left = None if self._next.kind == "~" else self._sum()
        if self._next.kind in ("=", "end"):
            raise Mistake("A formula has '~' between the response and the predictors: y ~ x.", self._next.at)
        self._expect("~")
        right = self._sum()
        absorbed: tuple[tuple[Name, ...], ...] = ()
        instrumented = None
        while self._next.kind == "|" and instrumented is None:
            bar, part = self._take(), self._sum()
            if self._next.kind == "~":
                self._take()
                instrumented = part, self._sum()
            elif absorbed:
                raise Mistake(_PARTS, bar.at)
            else:
                absorbed = tuple(map(_crossed_names, _summands(part)))
        if self._next.kind == "|":
            raise Mistake(_PARTS, self._next.at)
        self._expect("end")
        mentioned = tuple(dict.fromkeys(self._mentioned))
        typed = tuple(name for name in mentioned if name in self._typed)
        return Formula(self._text, mentioned, left, right, typed, absorbed, instrumented)

    def phrase(self) -> Phrase:
        node = self._condition()
        if self._next.kind == "=":
            raise Mistake("To compare, write '=='.", self._next.at)
        if self._next.kind == ",":
            raise Mistake("Conditions are joined with 'and' or 'or', not with commas.", self._next.at)
        self._expect("end")
        return Phrase(node, tuple(dict.fromkeys(self._mentioned)))

    @property
    def _next(self) -> Token:
        return self._tokens[self._position]

    def _take(self) -> Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def _expect(self, kind: str) -> None:
        if self._next.kind != kind:
            raise Mistake(self._why_unexpected(), self._next.at)
        self._take()

    def _nested(self, read: Callable[[], Node]) -> Node:
        if self._depth == MAX_NESTING:
            raise Mistake(f"The formula is nested more than {MAX_NESTING} deep.", self._next.at)
        self._depth += 1
        node = read()
        self._depth -= 1
        return node

    def _is_word(self, word: str, ahead: int = 0) -> bool:
        kind, text, _ = self._tokens[self._position + ahead]
        return kind == _SIGNS[word] or (kind == "name" and text.lower() == word)

    def _condition(self, word: str = "or") -> Node:
        operands = []
        while True:
            operands.append(self._condition("and") if word == "or" else self._comparison())
            if not self._is_word(word):
                return _joined(word, operands)
            self._take()

    def _comparison(self) -> Node:
        if self._is_word("not") and self._starts_operand(ahead=1):
            return Denial(self._take().at, self._nested(self._comparison))
        start, n_mentioned = self._position, len(self._mentioned)
        left, comparisons = self._sum(), list[Node]()
        if self._is_word("in") or (self._is_word("not") and self._is_word("in", ahead=1)):
            comparisons.append(self._membership(left, start))
        else:
            while self._next.kind in COMPARISONS:
                if comparisons:
                    self._require_short(start)
                sign, start = self._take().kind, self._position
                comparisons.append(Comparison(left.at, left, sign, left := self._sum()))
        if not comparisons:
            return left
        self._typed.update(self._mentioned[n_mentioned:])
        return _joined("and", comparisons)

    def _starts_operand(self, ahead: int) -> bool:
        kind, text, _ = self._tokens[self._position + ahead]
        is_operand = kind in (*_WORDS, "quoted", "string", "(", "!") and text.lower() not in (
            "and",
            "or",
            "in",
        )
        return self._next.kind == "!" or is_operand

    def _membership(self, left: Node, start: int) -> Node:
        self._require_short(start)
        is_denied = self._is_word("not")
        self._position += 1 + is_denied
        listed = self._operand()
        items = listed.items if isinstance(listed, Listing) else (listed,)
        if isinstance(listed, Name):
            raise Mistake('A list was expected, as in: g in ["a", "b"].', listed.at)
        found = _joined("or", [Comparison(left.at, left, "==", item) for item in items])
        return Denial(left.at, found) if is_denied else found

    def _require_short(self, start: int) -> None:
        """What is compared several times is written out as often."""
        if self._position - start > MAX_REPEATED_TOKENS:
            raise Mistake("This is too long to compare more than once.", self._tokens[start].at)

    def _chain(self, signs: tuple[str, ...], read: Callable[[], Node]) -> Node:
        first, rest = read(), []
        while self._next.kind in signs:
            rest.append((self._take(), read()))
        return Chain(first.at, first, tuple(rest)) if rest else first

    def _signed(self, read: Callable[[], Node]) -> Node:
        at, negative = self._next.at, False
        while self._next.kind in ("+", "-"):
            negative ^= self._take().kind == "-"
        return Negation(at, read()) if negative else read()

    def _sum(self) -> Node:
        return self._chain(("+", "-"), lambda: self._signed(self._product))

    def _product(self) -> Node:
        return self._chain(("*", "/"), lambda: self._chain((":",), self._signed_power))

    def _signed_power(self) -> Node:
        return self._signed(self._power)

    def _power(self) -> Node:
        base = self._operand()
        if self._next.kind != "^":
            return base
        self._take()
        return Power(base.at, base, self._nested(self._signed_power))

    def _operand(self) -> Node:
        kind, text, at = token = self._take()
        match kind:
            case "name" if text == "c" and self._next.kind == "(":
                self._take()
                return Listing(at, self._items(")"))
            case "[":
                return Listing(at, self._items("]"))
            case "name" if self._next.kind == "(":
                return self._call(token)
            case "name" | "quoted":
                self._mentioned.append(text if kind == "name" else unquote(text))
                return Name(at, self._mentioned[-1], kind == "quoted")
            case "number":
                if math.isinf(float(text)):
                    raise Mistake("This number is too large.", at)
                return Number(at, float(text), text)
            case "string":
                return String(at, unquote(text))
            case ".":
                return Dot(at)
            case "(":
                items = self._items(")")
                return items[0] if len(items) == 1 else Listing(at, items)
            case "end":
                raise Mistake("The formula ends where a column was expected. A whole one is: y ~ x.", at)
        raise Mistake(f"A column was expected before '{text}'.", at)

    def _items(self, closing: str) -> tuple[Node, ...]:
        items = [self._nested(self._condition)]
        while self._next.kind == ",":
            self._take()
            items.append(self._nested(self._condition))
        self._expect(closing)
        return tuple(items)

    def _call(self, function: Token) -> Call:
        if function.text not in (*_CALLS, *SHAPES):
            raise Mistake(_why_unknown(function.text), function.at)
        arguments, options, n_mentioned = [], [], len(self._mentioned)
        while True:
            self._take()  # the opening bracket, then each comma
            if self._next.kind == "name" and self._tokens[self._position + 1].kind == "=":
                options.append(self._option())
            else:
                arguments.append(self._nested(self._condition))
            if self._next.kind != ",":
                self._expect(")")
                if function.text in CALENDAR:
                    self._typed.update(self._mentioned[n_mentioned:])
                return Call(function.at, function.text, tuple(arguments), tuple(options))

    def _option(self) -> tuple[str, Node]:
        keyword, _ = self._take(), self._take()
        # A word such as TRUE is not a column.
        if self._next.kind == "name" and self._tokens[self._position + 1].kind != "(":
            word = self._take()
            return keyword.text, String(word.at, word.text)
        return keyword.text, self._nested(self._signed_power)

    def _why_unexpected(self) -> str:
        previous, found = self._tokens[self._position - 1], self._next
        if found.kind in (*COMPARISONS, "&", "%in%"):
            return "A comparison goes inside I(), as in I(x > 0). A name with such a sign goes in backticks."
        if previous.kind in _WORDS and found.kind in _WORDS:
            *_, last = takewhile(lambda token: token.kind in _WORDS, self._tokens[self._position :])
            *_, first = takewhile(lambda token: token.kind in _WORDS, self._tokens[self._position :: -1])
            name = shown(quote(self._text[first.at : last.at + len(last.text)]))
            return f"If this is one name, put it in backticks: {name}. If not, a sign such as '+' is missing."
        return {
            "end": "A closing bracket is missing.",
            ")": "This bracket was never opened.",
            "~": "A formula has one '~', outside all brackets.",
            ",": "Terms are joined with '+', not with commas.",
            "=": "To compare, write '=='. If '=' is part of a name, put the name in backticks.",
            "[": "If the brackets are part of a name, put the name in backticks: `area [m2]`.",
        }.get(found.kind, "A sign such as '+' is missing here.")


def _joined(word: str, operands: list[Node]) -> Node:
    return operands[0] if len(operands) == 1 else Logic(operands[0].at, word, tuple(operands))


def _summands(node: Node) -> list[Node]:
    if isinstance(node, Chain) and all(sign.kind == "+" for sign, _ in node.rest):
        return [node.first, *(operand for _, operand in node.rest)]
    return [node]


def _crossed_names(node: Node) -> tuple[Name, ...]:
    """The columns of one fixed effect. fixest writes `a:b` as `a^b`."""
    match node:
        case (Name() as name) | Call(function="C", arguments=[Name() as name], options=[]):
            return (name,)
        case Power():
            parts = [node.base, node.exponent]
        case Chain() if all(sign.kind == ":" for sign, _ in node.rest):
            parts = [node.first, *(operand for _, operand in node.rest)]
        case _:
            raise Mistake(
                "Fixed effects are columns, joined by '+' or ':', as in: | firm + industry:year.", node.at
            )
    return tuple(name for part in parts for name in _crossed_names(part))


def _why_unknown(function: str) -> str:
    plain = function.lower().removeprefix("np.").removeprefix("numpy.").removeprefix("math.")
    if plain in _OTHER_SPELLINGS:
        return f"There is no function {shown(function)}. Write {_OTHER_SPELLINGS[plain]}(...)."
    return (
        f"There is no function {shown(function)}. The functions are {', '.join(_CALLS)}. "
        "If the brackets are part of a name, put the name in backticks: `area (m2)`."
    )
