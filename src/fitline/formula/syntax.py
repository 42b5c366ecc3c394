"""The grammar. One tree serves for terms and for arithmetic: where a node stands decides its meaning.

formula     = [sum] "~" sum
sum         = signed(product) {("+" | "-") signed(product)}
product     = interaction {("*" | "/") interaction}
interaction = signed(power) {":" signed(power)}
power       = operand ["^" signed(power)]
operand     = name | number | string | "." | name "(" arguments ")" | "(" sum ")"
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from fitline.formula.limits import MAX_NESTING, check_length
from fitline.formula.messages import Mistake, shown
from fitline.formula.names import quote, unquote
from fitline.formula.tokens import Token, tokenize

FUNCTIONS = ("log", "log10", "log2", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_CALLS = (*FUNCTIONS, "I", "C", "poly")
_OTHER_SPELLINGS = {"ln": "log", "factor": "C", "as.factor": "C"} | {name.lower(): name for name in _CALLS}
_WORDS = ("name", "number")


@dataclass(frozen=True)
class Node:
    at: int


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Number(Node):
    value: float
    text: str


@dataclass(frozen=True)
class String(Node):
    text: str


@dataclass(frozen=True)
class Dot(Node):
    pass


@dataclass(frozen=True)
class Negation(Node):
    operand: Node


@dataclass(frozen=True)
class Power(Node):
    base: Node
    exponent: Node


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined by signs of one rank. It is flat, so that a long sum needs no deep recursion."""

    first: Node
    rest: tuple[tuple[Token, Node], ...]

    @property
    def is_sum(self) -> bool:
        return self.rest[0][0].kind in "+-"


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Formula:
    """A formula that has been read, but not yet matched to any data."""

    text: str
    mentioned: tuple[str, ...] = field(compare=False)
    left: Node | None = field(compare=False, repr=False)
    right: Node = field(compare=False, repr=False)

    def __reduce__(self) -> tuple[Callable[[str], Formula], tuple[str]]:
        return parse, (self.text,)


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


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = tokenize(text)
        self._position = 0
        self._depth = 0
        self._mentioned: list[str] = []

    def formula(self) -> Formula:
        left = None if self._next.kind == "~" else self._sum()
        if self._next.kind in ("=", "end"):
            raise Mistake("A formula has '~' between the response and the predictors: y ~ x.", self._next.at)
        self._expect("~")
        right = self._sum()
        self._expect("end")
        return Formula(self._text, tuple(dict.fromkeys(self._mentioned)), left, right)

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
            case "name" if self._next.kind == "(":
                return self._call(token)
            case "name" | "quoted":
                self._mentioned.append(text if kind == "name" else unquote(text))
                return Name(at, self._mentioned[-1])
            case "number":
                if math.isinf(float(text)):
                    raise Mistake("This number is too large.", at)
                return Number(at, float(text), text)
            case "string":
                return String(at, unquote(text))
            case ".":
                return Dot(at)
            case "(":
                inner = self._nested(self._sum)
                self._expect(")")
                return inner
            case "end":
                raise Mistake("The formula ends where a column was expected. A whole one is: y ~ x.", at)
        raise Mistake(f"A column was expected before '{text}'.", at)

    def _call(self, function: Token) -> Call:
        if function.text not in _CALLS:
            raise Mistake(_why_unknown(function.text), function.at)
        arguments, options = [], []
        while True:
            self._take()  # the opening bracket, then each comma
            if self._next.kind == "name" and self._tokens[self._position + 1].kind == "=":
                options.append(self._option())
            else:
                arguments.append(self._nested(self._sum))
            if self._next.kind != ",":
                self._expect(")")
                return Call(function.at, function.text, tuple(arguments), tuple(options))

    def _option(self) -> tuple[str, Node]:
        keyword, _ = self._take(), self._take()
        if self._next.kind == "name":  # a word such as TRUE, not a column
            word = self._take()
            return keyword.text, String(word.at, word.text)
        return keyword.text, self._nested(self._signed_power)

    def _why_unexpected(self) -> str:
        previous, found = self._tokens[self._position - 1], self._next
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
            "=": "'=' has no meaning here. If it is part of a name, put the name in backticks.",
        }.get(found.kind, "A sign such as '+' is missing here.")


def _why_unknown(function: str) -> str:
    plain = function.lower().removeprefix("np.").removeprefix("numpy.").removeprefix("math.")
    if plain in _OTHER_SPELLINGS:
        return f"There is no function {shown(function)}. Write {_OTHER_SPELLINGS[plain]}(...)."
    return (
        f"There is no function {shown(function)}. The functions are {', '.join(_CALLS)}. "
        "If the brackets are part of a name, put the name in backticks: `area (m2)`."
    )
