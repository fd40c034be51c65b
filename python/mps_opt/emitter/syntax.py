"""Pieces of Python source: expressions that know their precedence, literals and line breaks."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..ir import dtypes
from ..ir.sizes import Size

LINE_WIDTH = 88
INDENT = "    "

COMPARISON, UNARY, POWER, ATOM = 1, 8, 9, 10
_BITWISE = {"|": 2, "^": 3, "&": 4, "<<": 5, ">>": 5}
_PRECEDENCE = {
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), COMPARISON),
    **_BITWISE,
    **dict.fromkeys("+-", 6),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 7),
    "**": POWER,
}

_TOKEN = re.compile(r"""f?"(?:[^"\\]|\\.)*"|[()\[\]{},]| for | [-+*/%@&|^<>=!]+ """)
_SIMPLE = re.compile(r"[\w.]+(e-\d+)?")


class Code(str):
    """An expression."""

    precedence = ATOM

    @classmethod
    def binding(cls, text: str, precedence: int) -> Self:
        code = cls(text)
        code.precedence = precedence
        return code


def _tighter_than(code: Code, precedence: int) -> str:
    return code if code.precedence > precedence else f"({code})"


def atom(code: Code) -> str:
    """`code` as it must be written before a dot or a subscript."""
    return code if code.precedence == ATOM else f"({code})"


def operation(symbol: str, operands: Sequence[Code]) -> Code:
    if len(operands) == 1:
        return Code.binding(symbol + atom(operands[0]), UNARY)
    (left, right), precedence = operands, _PRECEDENCE[symbol]
    if symbol == "**":
        gap = "" if _SIMPLE.fullmatch(left) and _SIMPLE.fullmatch(right) else " "
        return Code.binding(f"{atom(left)}{gap}**{gap}{atom(right)}", POWER)
    # Few readers know how the bitwise operators rank, so parentheses say it.
    bound = UNARY - 1 if symbol in _BITWISE else precedence
    chains = left.precedence == precedence != COMPARISON and symbol != "@"
    first = left if chains else _tighter_than(left, bound)
    return Code.binding(f"{first} {symbol} {_tighter_than(right, bound)}", precedence)


def tuple_of(items: Iterable[str]) -> str:
    items = list(items)
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def list_of(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def string(text: str) -> str:
    """A literal on one line of ASCII, whatever `text` holds."""
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def literal(value: Any) -> str:
    """The value of an attribute."""
    if isinstance(value, tuple):
        return tuple_of(map(literal, value))
    if isinstance(value, np.dtype):
        return "mx.bool_" if value == dtypes.BOOL else f"mx.{value.name}"
    if isinstance(value, str):
        return string(value)
    if isinstance(value, float):
        return repr(value).replace("inf", "mx.inf").replace("nan", "mx.nan").replace("e+", "e")
    if value is None or isinstance(value, int | Size):
        return repr(value)
    raise TypeError(f"{type(value).__name__} has no literal")


def lines_of(text: str, indent: str = "", comment: str = "") -> list[str]:
    """A statement, broken as ruff would break it. A comment is kept where there is room."""
    lines = [indent + text] if len(indent) + len(text) <= LINE_WIDTH else _broken(text, indent)
    if comment and len(lines[-1]) + len(comment) + 4 <= LINE_WIDTH:
        lines[-1] += f"  # {comment}"
    return lines


def _outer_tokens(text: str) -> list[re.Match[str]]:
    """The outermost brackets, and the commas, operators and `for`s outside all brackets."""
    found, depth = [], 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in ")]}"
        if depth == 0 and not token[0].endswith('"'):
            found.append(token)
        depth += token[0] in "([{"
    return found


def _broken(text: str, indent: str) -> list[str]:
    tokens = _outer_tokens(text)
    if text.startswith("return ") and any(
        t[0] == "," or t[0].strip() in _PRECEDENCE for t in tokens
    ):
        return _bracketed("return (", text.removeprefix("return "), ")", indent)
    equals = next((token for token in tokens if token[0] == " = "), None)
    if equals is not None:
        targets, value = text[: equals.start()], text[equals.end() :]
        rest = [token[0].strip() for token in tokens if token.start() > equals.start()]
        if "," in rest or _PRECEDENCE.keys() & rest:
            value = f"({value})"
        if "," in targets and len(f"{indent}{targets} = {value.partition('(')[0]}(") > LINE_WIDTH:
            *opening, _ = _bracketed("(", targets, ")", indent)
            return opening + _closing(value, indent)
        text = f"{targets} = {value}"
        tokens = _outer_tokens(text)
    brackets = [token for token in tokens if token[0] in "()[]{}"]
    # A short subscript or an empty call at the end stays with the closing bracket.
    spans = [(a.end(), b.start()) for a, b in zip(brackets[::2], brackets[1::2], strict=True)]
    for start, stop in reversed(spans):
        if stop - start > 2 or (stop > start and len(spans) == 1):
            return _bracketed(text[:start], text[start:stop], text[stop:], indent)
    return [indent + text]


def _closing(value: str, indent: str) -> list[str]:
    """The lines that follow targets in parentheses."""
    first, *rest = lines_of(f"_ = {value}", indent)
    return [first.replace("_", ")", 1), *rest]


def _bracketed(head: str, inside: str, tail: str, indent: str) -> list[str]:
    deeper, tokens = indent + INDENT, _outer_tokens(inside)
    clauses = [token.start() for token in tokens if token[0] == " for "]
    commas = [] if clauses else [token.end() for token in tokens if token[0] == ","]
    is_call = re.search(r"[\w)\]][(\[]$", head) is not None
    if len(deeper) + len(inside) <= LINE_WIDTH and (is_call or not commas):
        parts = [inside]
    else:
        cuts = [0, *clauses, *commas, len(inside)]
        parts = [part for a, b in pairwise(cuts) if (part := inside[a:b].strip())]
        if commas and not parts[-1].endswith(","):
            parts[-1] += ","
    return [indent + head, *(line for p in parts for line in lines_of(p, deeper)), indent + tail]
