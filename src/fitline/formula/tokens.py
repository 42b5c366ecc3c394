"""A formula's text, cut into names, numbers, strings and signs."""

import re
from typing import NamedTuple

from fitline.formula.messages import Mistake, shown
from fitline.formula.names import BARE_NAME, NUMBER, QUOTED_NAME

_TOKEN = re.compile(
    rf"""(?P<name>{BARE_NAME})|(?P<quoted>{QUOTED_NAME})|(?P<number>{NUMBER})"""
    r"""|(?P<string>"(?:[^"]|"")*+"|'(?:[^']|'')*+')|"""
    r"""(?P<sign>\*\*|[<>=!]=|&&|\|\||%in%|[-+*/:^~(),=.<>!&|\[\]])|(?P<stray>\S)"""
)
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}
_ADVICE = {
    "`": "This backtick is never closed.",
    '"': "This quotation mark is never closed.",
    "'": "This quotation mark is never closed. If it is part of a name, put the name in backticks.",
    **dict.fromkeys("“”‘’", "This is a typographic quotation mark. Type a plain one."),
    "−": "This is a typographic minus. Type '-'.",
    "×": "This is a typographic times sign. Type '*'.",
}


class Token(NamedTuple):
    kind: str  # "name", "quoted", "number", "string", "end", or the sign itself
    text: str
    at: int


def tokenize(text: str) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, found = str(match.lastgroup), match.group()
        if kind == "stray":
            advice = _ADVICE.get(found) or (
                f"'{shown(found)}' has no meaning in a formula. "
                "If it is part of a name, put the name in backticks: `price ($)`."
            )
            raise Mistake(advice, match.start())
        tokens.append(Token(_SPELLINGS.get(found, found) if kind == "sign" else kind, found, match.start()))
    return [*tokens, Token("end", "", len(text))]
