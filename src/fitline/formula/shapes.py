"""Ready-made curves, which are written out as ordinary arithmetic before a formula is parsed."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from fitline.formula.messages import Mistake
from fitline.formula.names import unquote
from fitline.formula.tokens import Token, tokenize


class Shape(NamedTuple):
    template: str
    parameters: tuple[str, ...]
    ordered: tuple[str, ...] = ()  # two parameters that could trade places, the lower first


SHAPES = {
    "exponential": Shape("{initial} * exp({rate} * {x})", ("initial", "rate")),
    "power": Shape("{factor} * {x}^{exponent}", ("factor", "exponent")),
    "michaelis_menten": Shape("{vmax} * {x} / ({km} + {x})", ("vmax", "km")),
    "logistic4": Shape(
        "{bottom} + ({top} - {bottom}) / (1 + ({ec50} / {x})^{hill})",
        ("bottom", "top", "ec50", "hill"),
        ("bottom", "top"),
    ),
    "gaussian": Shape("{height} * exp(-({x} - {center})^2 / (2 * {width}^2))", ("height", "center", "width")),
}


class WrittenOut(NamedTuple):
    text: str
    parameters: tuple[str, ...]  # those that the shapes brought
    ordered: tuple[tuple[str, ...], ...]


def write_out_shapes(text: str) -> WrittenOut:
    """Parameters that two shapes share are numbered, and one that the formula names itself gets an underscore.

    >>> write_out_shapes("rate ~ exponential(t)").text
    'rate ~ (initial * exp(rate_ * t))'
    """
    tokens = tokenize(text)
    calls = {at for at, token in enumerate(tokens) if token.kind == "name" and tokens[at + 1].kind == "("}
    shapes = {at: SHAPES[tokens[at].text] for at in sorted(calls) if tokens[at].text in SHAPES}
    taken = {
        unquote(token.text) if token.kind == "quoted" else token.text
        for at, token in enumerate(tokens)
        if at not in calls
    }
    uses = Counter(name for shape in shapes.values() for name in shape.parameters)
    seen: Counter[str] = Counter()
    pieces: list[str] = []
    parameters: list[str] = []
    ordered, copied = [], 0
    for at, shape in shapes.items():
        if tokens[at].at < copied:
            raise Mistake("One shape cannot go inside another. Write out the arithmetic.", tokens[at].at)
        close = _closing_bracket(tokens, at)
        argument = text[tokens[at + 2].at : tokens[close].at].strip()
        names = {}
        for name in shape.parameters:
            seen[name] += 1
            names[name] = f"{name}{seen[name]}" if uses[name] > 1 else name
            while names[name] in taken:
                names[name] += "_"
        written = shape.template.format(x=argument if close == at + 3 else f"({argument})", **names)
        pieces += [text[copied : tokens[at].at], f"({written})"]
        copied = tokens[close].at + 1
        parameters += names.values()
        if shape.ordered:
            ordered.append(tuple(names[name] for name in shape.ordered))
    return WrittenOut("".join(pieces) + text[copied:], tuple(parameters), tuple(ordered))


def _closing_bracket(tokens: list[Token], function: int) -> int:
    depth = 0
    for at in range(function + 1, len(tokens)):
        kind = tokens[at].kind
        depth += (kind == "(") - (kind == ")")
        if depth == 0 and at > function + 2:
            return at
        if depth == 0 or (depth == 1 and kind == ","):
            name = tokens[function].text
            raise Mistake(f"{name}() takes one argument, as in {name}(x).", tokens[function].at)
    raise Mistake("A closing bracket is missing.", tokens[-1].at)
