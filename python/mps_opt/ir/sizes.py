"""Sizes that depend on symbols, such as `2 * batch` or `(height + 1) // 2`.

A `Size` stands wherever an `int` would, so code that was written for numbers reads it unchanged.
It is safe there because it never becomes a number:

- Arithmetic gives another size, in a normal form.
- `<`, `>` and a test for zero are proven from the module's constraints, or raise `Undecided`.
- `int`, `range`, floats and NumPy raise `SymbolicSizeError`.
- Any other `==` asks whether two sizes are equal whatever the symbols are.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from ..errors import NotAStaticTensorError
from .inequalities import bounds_of

T = TypeVar("T")

# A symbol is at least 1, and MLX holds the size of an axis in 32 bits.
LARGEST = 2**31 - 1
_MOST_CASES = 5
_DEEPEST_SPLIT = 6


class SymbolicSizeError(NotAStaticTensorError):
    """A number was needed, and the size has none."""


class Undecided(SymbolicSizeError):
    """The constraints do not say whether `margin` is at least 0."""

    def __init__(self, margin: int) -> None:
        super().__init__(f"it depends on whether {condition(margin)}; add that as a constraint")
        self.margin = margin


class Atom(NamedTuple):
    """A symbol, or `//`, `min` or `max` of two sizes."""

    text: str
    kind: str = "symbol"
    operands: tuple[int, ...] = ()


Monomial = tuple[Atom, ...]
Terms = Mapping[Monomial, int]


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(self: Size, other: Any) -> Any:
        if isinstance(other, Size):
            return function(self, other)
        if hasattr(other, "value"):  # An IR value, which builds the op itself.
            return NotImplemented
        is_integer = hasattr(other, "__index__") and not getattr(other, "ndim", 0)
        return function(self, operator.index(other)) if is_integer else self._refuse()

    return apply


def _ordering(margin: Callable[[Any, Any], int]) -> Callable[[Any, Any], bool]:
    return _binary(lambda a, b: holds(margin(a, b)))


class Size(int if TYPE_CHECKING else object):  # type: ignore[misc]
    """A polynomial of atoms that is not a constant. It prints as Python."""

    __array_ufunc__ = None

    def __init__(self, terms: Terms) -> None:
        self.terms, self._text = terms, _spelled(terms)

    def __repr__(self) -> str:
        return self._text

    def __format__(self, specification: str) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self._text == other._text
        return hasattr(other, "__index__") and other == 0 and not self

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        low, high = bounds(self)
        return low > 0 or high < 0 or holds(self - 1) or holds(-self - 1)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise SymbolicSizeError(f"it needs a fixed size in place of {self}")

    __index__ = __int__ = __float__ = __array__ = _refuse
    __truediv__ = __rtruediv__ = __rpow__ = __round__ = bit_length = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __lshift__ = __rlshift__ = __rshift__ = _refuse

    __add__ = __radd__ = _binary(lambda a, b: _sum([*terms_of(a).items(), *terms_of(b).items()]))
    __mul__ = __rmul__ = _binary(lambda a, b: _product(a, b))
    __sub__, __rsub__ = _binary(lambda a, b: a + -b), _binary(lambda a, b: -a + b)
    __floordiv__ = _binary(lambda a, b: _quotient(a, b))
    __rfloordiv__ = _binary(lambda a, b: _quotient(b, a))
    __mod__, __rmod__ = _binary(lambda a, b: a - a // b * b), _binary(lambda a, b: b - b // a * a)
    __divmod__ = _binary(lambda a, b: (a // b, a % b))
    __rdivmod__ = _binary(lambda a, b: (b // a, b % a))
    __ge__, __gt__ = _ordering(lambda a, b: a - b), _ordering(lambda a, b: a - b - 1)
    __le__, __lt__ = _ordering(lambda a, b: b - a), _ordering(lambda a, b: b - a - 1)

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return larger(self, -self)

    def __pow__(self, exponent: Any) -> Any:  # type: ignore[override]
        is_small = type(exponent) is int and 0 <= exponent <= 8
        return math.prod([self] * exponent) if is_small else self._refuse()


def symbol(name: str) -> int:
    return Size({(Atom(name),): 1})


def is_symbolic(sizes: Iterable[object]) -> bool:
    return Size in map(type, sizes)


def identical(a: int, b: int) -> bool:
    """`==` that never asks whether a size is zero."""
    return a == b if isinstance(a, Size) == isinstance(b, Size) else False


def terms_of(size: int) -> Terms:
    return size.terms if isinstance(size, Size) else {(): size} if size else {}


def atoms_of(size: int) -> Iterator[Atom]:
    """Every atom, those inside others too."""
    for atom in itertools.chain.from_iterable(terms_of(size)):
        yield atom
        for operand in atom.operands:
            yield from atoms_of(operand)


def symbols_of(*sizes: int) -> list[str]:
    atoms = (atom for size in sizes for atom in atoms_of(size))
    return list(dict.fromkeys(atom.text for atom in atoms if atom.kind == "symbol"))


def linear_in(size: int, name: str) -> tuple[int, int] | None:
    """(slope, rest), if the size is a number times this symbol plus a rest without it."""
    slope = terms_of(size).get((Atom(name),), 0)
    rest = size - slope * symbol(name)
    return (slope, rest) if slope and name not in symbols_of(rest) else None


# Arithmetic


def _sum(terms: Iterable[tuple[Monomial, int]]) -> int:
    total: Counter[Monomial] = Counter()
    for monomial, coefficient in terms:
        total[monomial] += coefficient
    kept = {monomial: n for monomial, n in total.items() if n}
    return Size(kept) if any(kept) else kept.get((), 0)


def _product(a: int, b: int) -> int:
    pairs = itertools.product(terms_of(a).items(), terms_of(b).items())
    return _sum((tuple(sorted(x + y, key=_text_of)), m * n) for (x, m), (y, n) in pairs)


_text_of = operator.attrgetter("text")


def _rank(monomial: Monomial) -> tuple[int, list[str]]:
    return len(monomial), list(map(_text_of, monomial))


def exact_quotient(a: int, b: int) -> int | None:
    """`a / b`, if nothing is left over whatever the symbols are."""
    if not (divisor := terms_of(b)):
        return None
    quotient, lead = 0, max(divisor, key=_rank)
    while terms := terms_of(a):
        first = max(terms, key=_rank)
        if terms[first] % divisor[lead] or Counter(lead) - Counter(first):
            return None
        rest = tuple((Counter(first) - Counter(lead)).elements())
        step = _sum([(rest, terms[first] // divisor[lead])])
        quotient, a = quotient + step, a - step * b
    return quotient


def divides(divisor: int, size: int) -> bool:
    """Whether it does so whatever the symbols are."""
    if isinstance(divisor, Size) or isinstance(size, Size):
        return exact_quotient(size, divisor) is not None
    return size % divisor == 0


def _quotient(a: int, b: int) -> int:
    if isinstance(b, Size):
        exact = exact_quotient(a, b)
        return _atom("//", a, b) if exact is None else exact
    if b < 0:
        return -a // -b
    whole = _sum((monomial, n // b) for monomial, n in terms_of(a).items())
    rest = a - whole * b
    if not isinstance(rest, Size):
        return whole
    if (common := math.gcd(b, *(n for monomial, n in rest.terms.items() if monomial))) > 1:
        return whole + _sum((m, n // common) for m, n in rest.terms.items()) // (b // common)
    for monomial in sorted(rest.terms, key=_rank):
        if rest.terms[monomial] == len(monomial) == 1 and monomial[0].kind == "//":
            inner, by = monomial[0].operands
            if not isinstance(by, Size):
                return whole + ((rest - inner // by) * by + inner) // (by * b)
    return whole + _atom("//", rest, b)


def _atom(kind: str, a: int, b: int) -> int:
    if kind == "//":
        text = " // ".join(
            str(x) if str(x).isidentifier() or str(x).isdigit() else f"({x})" for x in (a, b)
        )
    elif not isinstance(gap := a - b, Size):
        return a if (gap < 0) == (kind == "min") else b
    else:
        a, b = sorted((a, b), key=lambda x: (not isinstance(x, Size), str(x)))
        text = f"{kind}({a}, {b})"
    return Size({(Atom(text, kind, (a, b)),): 1})


def smaller(a: int, b: int) -> int:
    """`min`, without having to know which it is."""
    return a if proven(b - a) else b if proven(a - b) else _atom("min", a, b)


def larger(a: int, b: int) -> int:
    return a if proven(a - b) else b if proven(b - a) else _atom("max", a, b)


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "//": operator.floordiv,
    "min": functools.partial(_atom, "min"),
    "max": functools.partial(_atom, "max"),
}


def substituted(size: int, values: Mapping[str, int]) -> int:
    """The size with these symbols replaced. A number, if they are all of its symbols."""

    def value(atom: Atom) -> int:
        if atom.kind == "symbol":
            return values[atom.text] if atom.text in values else symbol(atom.text)
        return _OPERATIONS[atom.kind](*(substituted(x, values) for x in atom.operands))

    return sum(n * math.prod(map(value, monomial)) for monomial, n in terms_of(size).items())


def resolved(size: int) -> int:
    """The size without each `min` or `max` whose outcome is known here."""

    def value(atom: Atom) -> int:
        if atom.kind == "symbol":
            return symbol(atom.text)
        function = {"min": smaller, "max": larger}.get(atom.kind, operator.floordiv)
        return function(*map(resolved, atom.operands))

    return sum(n * math.prod(map(value, monomial)) for monomial, n in terms_of(size).items())


def proven_equal(a: int, b: int) -> bool:
    """Bounds alone cannot show that `max(n - 2, 0) * m` is `(n - 2) * m` where n >= 2."""
    if not isinstance(gap := a - b, Size):
        return gap == 0
    gap = resolved(gap)
    return proven(gap) and proven(-gap)


def typical(size: int) -> int:
    """A number for a choice that is right either way, and only more or less fast."""
    return substituted(size, dict.fromkeys(symbols_of(size), 256)) if type(size) is Size else size


# Text


def _spelled(terms: Terms) -> str:
    text = ""
    for monomial in sorted(terms, key=lambda m: (terms[m] < 0, -len(m), _rank(m))):
        n = terms[monomial]
        is_alone = len(monomial) == abs(n) == 1 and (n > 0 or text)
        factors = [a.text if is_alone or a.kind != "//" else f"({a.text})" for a in monomial]
        product = " * ".join([str(abs(n))] * (abs(n) != 1 or not monomial) + factors)
        text += f" {'-' if n < 0 else '+'} {product}" if text else "-" * (n < 0) + product
    return text


def condition(margin: int) -> str:
    """`margin >= 0`, as a person would write it."""
    terms = terms_of(margin)
    left = _sum((monomial, n) for monomial, n in terms.items() if monomial and n > 0)
    if isinstance(left, Size) or not isinstance(margin, Size):
        return f"{left} >= {left - margin}"
    return f"{terms.get((), 0) - margin} <= {terms.get((), 0)}"


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


@functools.lru_cache(4096)
def parse(text: str) -> Any:
    """A size, a tuple for a list of them, or the margin of a condition. Raises ValueError."""
    try:
        return _parsed(ast.parse(text, mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, ZeroDivisionError, SymbolicSizeError):
        raise ValueError(f"'{text}' is not a size") from None


def _parsed(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int(number)):
            return int(number)
        case ast.Name(name):
            return symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -_parsed(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_parsed(left) + 0, _parsed(right) + 0)
        case ast.Call(ast.Name("min" | "max" as kind), [a, b], []):
            return _atom(kind, _parsed(a), _parsed(b))
        case ast.List(items):
            return tuple(_parsed(item) + 0 for item in items)
        case ast.Compare(left, [ast.GtE()], [right]):
            return _parsed(left) - _parsed(right)
        case ast.Compare(left, [ast.LtE()], [right]):
            return _parsed(right) - _parsed(left)
    raise SyntaxError


# Proofs

# Each gives margins that are known to be at least 0.
Facts = Callable[[], Iterable[int]]
_facts: ContextVar[tuple[Facts, ...]] = ContextVar("facts", default=())


@contextlib.contextmanager
def _knowing(facts: tuple[Facts, ...]) -> Iterator[None]:
    token = _facts.set(facts)
    try:
        yield
    finally:
        _facts.reset(token)


def given(facts: Facts) -> contextlib.AbstractContextManager[None]:
    """Within the block, these facts are all that is known about the symbols."""
    return _knowing((facts,))


def assuming(*margins: int) -> contextlib.AbstractContextManager[None]:
    return _knowing((*_facts.get(), lambda: margins))


def without_assumptions() -> contextlib.AbstractContextManager[None]:
    return _knowing(_facts.get()[:1])


def bounds(size: int) -> tuple[float, float]:
    if not isinstance(size, Size):
        return size, size
    facts = (margin for each in _facts.get() for margin in each() if isinstance(margin, Size))
    return _bounds(size, tuple(facts))


def most(size: int, limit: int = 1 << 24) -> int:
    """The largest that a size can be. Raises SymbolicSizeError if that is beyond the limit."""
    high = bounds(size)[1]
    return int(high if high <= limit else size)


def proven(margin: int) -> bool:
    """Whether `margin` is at least 0 at every size that is allowed."""
    return bounds(margin)[0] >= 0


def holds(margin: int) -> bool:
    """Whether `margin` is at least 0. Raises `Undecided` if that depends on the sizes."""
    low, high = bounds(margin)
    if low < 0 <= high:
        raise Undecided(margin)
    return low >= 0


def in_every_case(function: Callable[[], T], depth: int = _DEEPEST_SPLIT) -> list[T]:
    """What `function` gives under each answer to the questions that it asks about sizes."""
    try:
        return [function()]
    except Undecided as question:
        if not depth:
            raise
        margin = question.margin
    results = []
    for assumed in (margin, -margin - 1):
        with assuming(assumed):
            results += in_every_case(function, depth - 1)
    return results


@functools.lru_cache(1 << 14)
def _bounds(size: Size, facts: tuple[Size, ...]) -> tuple[float, float]:
    """Each monomial is a variable of a linear system, which also says what its atoms mean."""
    known: list[int] = list(facts)
    choices: list[list[int]] = []
    # The factors of a product are bounded without any product, so that the recursion ends.
    simple = tuple(
        x for x in facts if all(len(m) < 2 and all(a.kind == "symbol" for a in m) for m in x.terms)
    )
    pending: list[int] = [size, *facts]
    seen = set()
    while pending:
        for monomial in terms_of(pending.pop()):
            if monomial and monomial not in seen:
                seen.add(monomial)
                meaning, cases = _meaning(monomial, simple)
                known += meaning
                pending += meaning
                choices += [cases] if cases else []
    rows: list[Any] = [{**size.terms, "size": -1}, {**terms_of(-size), "size": 1}]
    rows += map(terms_of, known)
    found = [
        bounds_of("size", [*rows, *map(terms_of, case)])
        for case in itertools.product(*choices[:_MOST_CASES])
    ]
    possible = [(low, high) for low, high in found if low <= high] or [(math.inf, -math.inf)]
    return min(low for low, _ in possible), max(high for _, high in possible)


def _meaning(monomial: Monomial, facts: tuple[Size, ...]) -> tuple[list[int], list[int]]:
    """Margins that are all at least 0, and margins of which one is."""

    def limits(x: int) -> tuple[float, float]:
        return _bounds(x, facts) if isinstance(x, Size) else (x, x)

    whole = Size({monomial: 1})
    if len(monomial) > 1:
        products = []
        for at, atom in enumerate(monomial):
            sides = []
            for x in (Size({(atom,): 1}), Size({monomial[:at] + monomial[at + 1 :]: 1})):
                low, high = limits(x)
                sides.append(
                    [s * (x - int(n)) for s, n in ((1, low), (-1, high)) if math.isfinite(n)]
                )
            products += [a * b for a, b in itertools.product(*sides)]
        return products, []
    [(_, kind, operands)] = monomial
    if kind == "symbol":
        return [whole - 1, LARGEST - whole], []
    a, b = operands
    if kind != "//":
        gaps = [x - whole if kind == "min" else whole - x for x in operands]
        return gaps, [-gap for gap in gaps]
    if not isinstance(b, Size):
        return [a - b * whole, b * whole + b - 1 - a], []
    return [whole, a - whole] if limits(a)[0] >= 0 and limits(b)[0] > 0 else [], []
