"""Formulas, written once and set as text, LaTeX or HTML.

A formula is plain text with `frac{a}{b}`, `mean{a}`, `sqrt{a}` and `sub{a}`. It never holds a user's text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

_GROUP = re.compile(r"(mean|sqrt|sub)\{([^{}]*)\}|(frac)\{([^{}]*)\}\{([^{}]*)\}")
_TOKEN = re.compile(r"(?:frac|mean|sqrt|sub)(?=\{)|\d[\d.]*e[-+]\d+|[A-Z]{2,}|var|cov|min|.")
# Stand for braces that are output, while those of the formula are still being read.
_OPEN, _CLOSE = "\x02", "\x03"

LATEX_SIGNS = {
    "²": "^2", "Σ": r"\sum ", "∂": r"\partial ", "·": r"\cdot ", "ŷ": r"\hat y", "…": r"\dots ", "≈": r"\approx ",
    "√": r"\surd ",
}  # fmt: skip


@dataclass(frozen=True)
class Notation:
    token: Callable[[str], str]
    groups: Mapping[str, Callable[..., str]]

    def __call__(self, formula: str) -> str:
        text = _TOKEN.sub(lambda m: m[0] if m[0] in (*self.groups, "{", "}") else self.token(m[0]), formula)
        count = 1
        while count:  # from the innermost groups outward
            text, count = _GROUP.subn(self._group, text)
        return text.replace(_OPEN, "{").replace(_CLOSE, "}")

    def _group(self, match: re.Match[str]) -> str:
        name, *parts = (part for part in match.groups() if part is not None)
        return self.groups[name](*parts)


def split_outside_brackets(formula: str, signs: str) -> list[str]:
    """Cut before each of these signs that stands between spaces, and in no brackets."""
    pieces, depth = [""], 0
    for word in formula.split(" "):
        if not depth and word and word in signs and pieces[-1]:
            pieces.append("")
        pieces[-1] += f" {word}" if pieces[-1] else word
        depth += sum(map(word.count, "({")) - sum(map(word.count, ")}"))
    return pieces


def broken(formula: str, width: int) -> tuple[str, list[str]]:
    """The left side, and the rest in lines: all on one if they fit, or else one for each equals sign."""
    left, *sides = split_outside_brackets(formula, "=≈")
    if len(as_text(formula)) <= width:
        return left, [" ".join(sides)]
    lines = []
    for side in sides:
        first, *terms = split_outside_brackets(side, "+-")
        lines.append(first)
        for term in terms:
            if len(as_text(f"{left} {lines[-1]} {term}")) <= width:
                lines[-1] += f" {term}"
            else:
                lines.append(term)
    return left, lines


def _text_fraction(top: str, bottom: str) -> str:
    if top.isdecimal() and bottom.isdecimal():
        return f"{top}/{bottom}"
    top = f"({top})" if len(split_outside_brackets(top, "+-")) > 1 or "/" in top else top
    is_whole = re.fullmatch(r"[^ /-]*(e-\d+)?|√?\([^()]*\)", bottom)
    return f"{top} / {bottom if is_whole else f'({bottom})'}"


def _latex_token(token: str) -> str:
    if token[0].isdigit() and "e" in token:
        digits, exponent = token.split("e")
        return rf"{_OPEN}{digits} \times 10^{_OPEN}{int(exponent)}{_CLOSE}{_CLOSE}"
    return rf"\operatorname{_OPEN}{token}{_CLOSE}" if len(token) > 1 else LATEX_SIGNS.get(token, token)


def _latex_command(name: str) -> Callable[..., str]:
    return lambda *parts: name + "".join(_OPEN + part + _CLOSE for part in parts)


def _html_token(token: str) -> str:
    if token[0].isdigit() and "e" in token:
        digits, exponent = token.split("e")
        return f"{digits}×10<sup>{int(exponent)}</sup>".replace("-", "−")
    return f"<i>{token}</i>" if len(token) == 1 and token.islower() else token.replace("-", "−")


as_text = Notation(
    str,
    {
        "frac": _text_fraction,
        "mean": "mean({})".format,
        "sqrt": "√({})".format,
        "sub": lambda index: index if index.isdecimal() else f"_{index}",
    },
)
as_latex = Notation(
    _latex_token,
    {
        "frac": _latex_command(r"\frac"),
        # Without the space, the bars of two means would join and read as the mean of their product.
        "mean": _latex_command(r"\,\overline"),
        "sqrt": _latex_command(r"\sqrt"),
        "sub": _latex_command("_"),
    },
)
as_html = Notation(
    _html_token,
    {
        "frac": '<span class="frac"><span>{}</span><span>{}</span></span>'.format,
        "mean": '<span class="over">{}</span>'.format,
        "sqrt": '√<span class="over">{}</span>'.format,
        "sub": "<sub>{}</sub>".format,
    },
)
