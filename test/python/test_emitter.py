"""The emitted source: its constants, its control flow, Python's limits and hostile names."""

import ast
import random
import threading

import jax
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import ir

import mps_opt
from mps_opt.dialects import mlx
from mps_opt.emitter.constants import exact_literal
from mps_opt.ir import dtypes
from mps_opt.passes.mlx.outline import partition
from mps_opt.runtime.arrays import TO_MLX_DTYPE, to_mlx, to_numpy
from mps_opt.targets.cost import tracing
from support.sources import assert_clean_under_ruff, built, call_main, emit, imported, standalone


def translated(fn, *arrays):
    return emit(mps_opt.optimize(jax.jit(fn).lower(*arrays), lower=True), standalone=True).source


def from_bits(bits, dtype):
    return np.array(bits, dtypes.unsigned(np.dtype(dtype))).view(dtype)


AWKWARD_SCALARS = [
    *(np.array(x, dtypes.F32) for x in (-0.0, 0.1, 1e-45, 3.4028235e38, -np.inf, np.nan)),
    from_bits(0xFFC00123, dtypes.F32),
    *(np.array(x, d) for d in (dtypes.F16, dtypes.BF16, dtypes.F64) for x in (-0.0, 0.1, np.nan)),
    *(np.array(x, dtypes.C64) for x in (0.1 + 1.0000001j, complex(np.inf, -0.0))),
    *(np.array(x, dtypes.I64) for x in (-(2**63), 2**63 - 1, 2**53 + 1)),
    *(np.array(x, dtypes.U64) for x in (2**64 - 1, 2**63, 2**63 - 1)),
    np.array(2**32 - 1, dtypes.U32),
    np.array(-(2**31), dtypes.I32),
    np.array(-128, dtypes.I8),
    np.array(True),
]


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_scalars_keep_every_bit(compiled):
    """Scalars of one dtype are chained into one kernel, in which element i picks scalar i."""
    groups = {}
    for scalar in AWKWARD_SCALARS:
        groups.setdefault(scalar.dtype, []).append(scalar)
    if compiled:
        groups = {d: groups[d] for d in (dtypes.F32, dtypes.C64, dtypes.I64, dtypes.U64)}
    arrays = [np.arange(8, dtype=np.int32), *(np.zeros(8, dtype) for dtype in groups)]

    def pick(index, *results):
        for x, scalars in zip(results, groups.values(), strict=True):
            for at, scalar in enumerate(scalars):
                x = mlx.where(index.equals(at), mlx.constant(scalar, scalar.dtype), x)
            yield x

    results = call_main(imported(standalone(pick, *arrays), compiled=compiled), *arrays)
    for result, scalars in zip(results, groups.values(), strict=True):
        assert result.dtype == scalars[0].dtype
        assert result[: len(scalars)].tobytes() == np.stack(scalars).tobytes()


@pytest.mark.parametrize("dtype", [dtypes.F16, dtypes.BF16, dtypes.F32, dtypes.F64], ids=str)
def test_mlx_reads_each_float_literal_as_the_same_bits(dtype):
    values = np.frombuffer(random.Random(0).randbytes(3000 * dtype.itemsize), dtype)
    texts = {x.tobytes(): exact_literal(dtype, x.tobytes()) for x in values}
    texts = {raw: text for raw, text in texts.items() if text is not None}
    numbers = [eval(text, {"mx": mx}) for text in texts.values()]
    other, no = mx.zeros((), TO_MLX_DTYPE[dtype]), mx.array(False)
    assert len(texts) > 2700
    assert to_numpy(mx.array(numbers, other.dtype)).tobytes() == b"".join(texts)
    assert to_numpy(mx.stack([mx.where(no, other, x) for x in numbers])).tobytes() == b"".join(
        texts
    )


@pytest.mark.parametrize("is_standalone", [False, True])
def test_arrays_keep_every_bit_and_serve_any_thread(is_standalone):
    rng, tables = random.Random(0), [np.broadcast_to(np.float32(-0.0), (300, 2))]
    for dtype in sorted(dtypes.MLX_DTYPES, key=str):
        for shape in [(0, 3), (1, 1), (2, 3), (5, 20)]:
            raw = np.frombuffer(rng.randbytes(int(np.prod(shape)) * dtype.itemsize), np.uint8)
            tables.append((raw > 127 if dtype == dtypes.BOOL else raw.view(dtype)).reshape(shape))
    module = built(lambda: [mlx.constant(table, table.dtype) for table in tables])
    program = emit(module, standalone=is_standalone)
    loaded = imported(program.source, constants=jax.tree.map(to_mlx, program.constants))
    assert bool(program.constants) != is_standalone
    results = []
    worker = threading.Thread(
        target=lambda: (results.extend(call_main(loaded)), mx.clear_streams())
    )
    worker.start()
    worker.join()
    for result, table in zip(results, tables, strict=True):
        assert (result.shape, result.dtype) == (table.shape, table.dtype)
        assert result.tobytes() == table.tobytes()


def test_python_numbers_never_decide_a_dtype():
    def mixed(x):
        one, two = x.like(1), x.like(2)
        return [one + two, mlx.where(x > 0, one, two), mlx.clip(one, x, two), one << x, 1 - x]

    x = np.array([1, 2], np.int8)
    results = call_main(imported(standalone(mixed, x)), x)
    assert [result.dtype for result in results] == [x.dtype] * 5
    assert [result.tolist() for result in results] == [3, [1, 1], [1, 2], [2, 4], [0, -1]]


def test_calls_that_look_alike_keep_their_own_types_and_grouping():
    def alike(short, long):
        ends = [short[1:4], long[1:4]]
        return [*ends, short.reshape((2, 2)), (short + short).reshape((2, 2))]

    short, long = np.arange(4, dtype=np.int32), np.arange(8, dtype=np.int32)
    results = call_main(imported(standalone(alike, short, long)), short, long)
    for result, expected in zip(results, alike(short, long), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_nested_operators_keep_their_grouping():
    operators = ["+", "-", "*", "&", "|", "^"]
    rng, arrays = random.Random(0), [np.array(x, np.uint32) for x in ([3, 5], [7, 11], [2, 13])]

    def formula(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(["a", "b", "c", "(~a)", "(-b)", "(c >> 1)", "(a % 3)", "(5 - c)"])
        return f"({formula(depth - 1)} {rng.choice(operators)} {formula(depth - 1)})"

    fn = eval(f"lambda a, b, c: [{', '.join(formula(3) for _ in range(200))}]")
    source = standalone(fn, *arrays)
    np.testing.assert_array_equal(call_main(imported(source), *arrays), fn(*arrays))
    assert_clean_under_ruff(source)


def test_any_op_can_run_on_the_cpu_stream():
    def marked(x):
        results = [x + 1, x.astype(dtypes.F16), x[1:], *mlx.for_loop(2, [x], lambda y: [y * y])]
        for result in results:
            result.value.owner.attributes["mlx.stream"] = ir.StringAttr.get("cpu")
        return results

    x = np.array([1, 2], np.float64)
    source = standalone(marked, x)
    assert "mx.add(x, 1.0, stream=mx.cpu)" in source
    assert "x.astype(mx.float16, stream=mx.cpu)" in source
    assert source.partition("def main")[2].count("with mx.stream(mx.cpu):") == 1
    assert [y.tolist() for y in call_main(imported(source), x)] == [[2, 3], [1, 2], [2], [1, 16]]


def random_program(rng, depth):
    """A function that shuffles and updates three values, through any kind of control flow."""
    kinds = ["step"] * 2 + ["for", "scan", "count", "while", "switch"] * (depth > 0)
    stages = [(rng.choice(kinds), rng.choices(range(3), k=5), rng.randrange(4)) for _ in range(3)]
    bodies = [
        [kind != "step" and random_program(rng, depth - 1) for _ in range(3)] for kind, *_ in stages
    ]

    def run(ops, values, outer):
        for (kind, (a, b, c, d, e), number), (body, *others) in zip(stages, bodies, strict=True):
            before = values

            def inner(*state, body=body, seen=before[d]):
                return body(ops, list(state), seen)

            if kind == "step":
                values = [values[a] * 3 + outer, values[b], values[c] ^ (values[d] + number)]
            elif kind == "switch":
                branches = [lambda f=f, v=before: f(ops, v, outer) for f in [body, *others]]
                values = ops.switch(values[a] % 4, branches[: 1 + number % 3])
            else:
                values = ops.loop(kind, number, [values[a], values[b], values[c]], inner)
            values = [
                values[number % 3],
                values[(number + 1) % 3],
                values[(number + 2) % 3] + before[e],
            ]
            values[2] = before[e] if number == 3 else values[2]
        return values

    return run


class OnHost:
    @staticmethod
    def switch(index, branches):
        return branches[min(int(index), len(branches) - 1)]()

    @staticmethod
    def loop(kind, steps, state, body):
        total = np.uint32(0)
        for row in range({"count": int(state[0] % 3), "scan": steps + 1}.get(kind, steps)):
            total += state[1] + np.uint32(row)
            state = body(*state)
        return [state[0] + total, *state[1:]] if kind == "scan" else state


class InIr:
    @staticmethod
    def switch(index, branches):
        return mlx.switch(index, [index.type] * 3, branches)

    @staticmethod
    def loop(kind, steps, state, body):
        if kind == "while":
            start = [state[0].like(0), *state]
            return mlx.while_loop(
                start, lambda i, *_: [i < steps], lambda i, *s: [i + 1, *body(*s)]
            )[1:]
        if kind != "scan":
            return mlx.for_loop(steps if kind == "for" else state[0] % 3, state, body)
        rows = mlx.arange(steps + 1, dtypes.U32)
        first, *rest, stacked = mlx.for_loop(
            steps + 1, state, lambda a, b, c, row: [*body(a, b, c), b + row], [rows], [rows.type]
        )
        return [first + mlx.sum(stacked, [0]), *rest]


@pytest.mark.parametrize("seed", range(25))
def test_random_control_flow_agrees_with_python(seed, monkeypatch):
    # Treats every array as large, so that each dead one is deleted.
    monkeypatch.setattr("mps_opt.emitter.scope.LARGE_BYTES", 0)
    monkeypatch.setattr(partition, "MAX_NESTING", 1 + seed % 3)
    program, arrays = random_program(random.Random(seed), 2), list(np.uint32([5, 6, 7, 8]))
    source = standalone(lambda *values: program(InIr, values[:3], values[3]), *arrays)
    with np.errstate(over="ignore"):
        assert call_main(imported(source), *arrays) == program(OnHost, arrays[:3], arrays[3])
    for function in ast.parse(source).body:
        if getattr(function, "decorator_list", None):
            assert not any(word in ast.unparse(function) for word in (".item(", "eval("))


def test_control_flow_is_clean_under_ruff():
    def simulate(x, rows):
        def step(state, row):
            state = lax.cond(row[0, 0] > 0, lambda s: s @ s + row, lambda s: jnp.sort(s), state)
            return state.at[state[0].astype(int)].set(row), state.sum(0)

        x, sums = lax.scan(step, x @ x, rows)
        x = lax.while_loop(lambda x: x.max() < 9, lambda x: x @ x + 1, x * x)
        return lax.switch(x.argmax(), [jnp.sort, lambda x: x @ x] * 2, x), sums

    shapes = (jax.ShapeDtypeStruct(shape, np.float32) for shape in [(64, 64), (2000, 64, 64)])
    assert_clean_under_ruff(translated(simulate, *shapes))


def test_a_long_scan_keeps_few_steps_pending(monkeypatch):
    def running(rows):
        start = [mlx.constant(0, dtypes.I32)]
        return mlx.for_loop(
            5000, start, lambda total, row: [total + row, total], [rows], [rows.type]
        )

    rows, submitted, async_eval = np.arange(5000, dtype=np.int32), [], mx.async_eval
    source = standalone(running, rows)
    monkeypatch.setattr(mx, "async_eval", lambda *xs: (submitted.append(1), async_eval(*xs)))
    total, partial = call_main(imported(source), rows)
    assert total == rows.sum()
    np.testing.assert_array_equal(partial, rows.cumsum() - rows)
    assert 5000 / 256 <= len(submitted) <= 5000 / 32
    assert ".item()" not in source and "mx.eval(" not in source


def test_dead_arrays_are_dropped_before_a_loop():
    def program(x):
        state, dead = x + 1, x * x
        (scale,) = mlx.for_loop(99, [x[:1]], lambda y: [y + dead[:1]])
        return mlx.for_loop(99, [state], lambda y: [y * scale])

    x = np.zeros(1 << 14, np.float32)
    (main,) = [
        f for f in ast.parse(standalone(program, x)).body if getattr(f, "name", "") == "main"
    ]
    kinds = [type(statement) for statement in main.body]
    assert kinds[-4:] == [ast.For, ast.Delete, ast.For, ast.Return]


def test_deep_nesting_stays_within_pythons_limits():
    def nested(x, depth=60):
        if depth == 0:
            return [x + 1]
        if depth % 3 == 0:
            return mlx.for_loop(1, [x], lambda y: nested(y, depth - 1))
        if depth % 3 == 1:
            return mlx.while_loop([x], lambda y: [y < 1], lambda y: nested(y, depth - 1))
        return mlx.switch(x, [x.type], [lambda: nested(x, depth - 1), lambda: [x]])

    assert call_main(imported(standalone(nested, np.int32(0))), np.int32(0)) == [1]


def test_many_branches_stay_within_pythons_limits():
    def choose(x):
        return mlx.switch(x, [x.type], [lambda n=n: [x + n] for n in range(3000)])

    module = imported(standalone(choose, np.int32(0)))
    assert [call_main(module, np.int32(x))[0] for x in (7, -1, 4000)] == [14, 2998, 6999]


def test_a_long_chain_is_compiled_in_parts(monkeypatch):
    def chain(x):
        for _ in range(1000):
            x = ~x
        return [x]

    monkeypatch.setattr(tracing, "MAX_TRACED_CALLS", 400)
    source = emit(built(chain, np.int32(5))).source
    assert source.partition("def main")[2].count("part") == 3
    assert source.count("@mx.compile") == source.count("def part")
    assert call_main(imported(source), np.int32(5)) == [5]


HOSTILE_NAMES = [
    *("mx", "main", "lambda", "None", "range", "print", "constants", "_check", "TABLE"),
    *("0", "i", "layer", "part", "ｍｘ", "__class__"),
    "",
    "x):\\0A    raise SystemExit\\0Adef f(y",
    "x\\22\\22\\22 + exit() #",
    "\\FF\\00",
    "a['b']",
    "a['\\22]; exit() #']",
]


@pytest.mark.parametrize("is_standalone", [False, True])
@pytest.mark.parametrize("name", HOSTILE_NAMES)
def test_names_stay_text(name, is_standalone):
    callee = f"f{name}" if name in ("main", "") or "\\FF" in name else name
    callee = callee.replace("\\FF", "")
    t = "tensor<2xf32>"
    text = f"""module @"jit_{callee}" attributes {{mlx.target = "cpu"}} {{
      func.func private @"{callee}"(%x: {t} loc("{name}")) -> {t} {{
        %0 = "mlx.abs"(%x) : ({t}) -> {t} loc("f/{name}/abs")
        %1 = "mlx.add"(%0, %0) : ({t}, {t}) -> {t} loc("{name}")
        return %1 : {t}
      }}
      func.func @main(%x: {t} loc("{name}"), %y: {t} loc("{name}[0]")) -> {t} {{
        %0 = "mlx.call"(%x) {{function = "{callee}"}} : ({t}) -> {t} loc("f/{name}/call")
        %1 = "mlx.maximum"(%0, %y) : ({t}, {t}) -> {t} loc("f/{name}/max")
        %2 = "mlx.multiply"(%1, %1) : ({t}, {t}) -> {t}
        return %2 : {t}
      }}
    }}"""
    source = emit(mps_opt.api.load(text), standalone=is_standalone).source
    assert source.isascii()
    x, y = np.float32([1, -2]), np.float32([3, 0])
    assert call_main(imported(source), x, y)[0].tolist() == [9, 16]
