"""The syntax tree. One serves for terms and for arithmetic: where a node stands decides its meaning."""

from __future__ import annotations

from dataclasses import dataclass

from fitline.formula.tokens import Token


@dataclass(frozen=True)
class Node:
    at: int


@dataclass(frozen=True)
class Name(Node):
    name: str
    is_quoted: bool = False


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
class Listing(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True)
class Comparison(Node):
    left: Node
    sign: str
    right: Node


@dataclass(frozen=True)
class Logic(Node):
    word: str  # "and" or "or"
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Denial(Node):
    operand: Node
