"""Every form of input gives the same module, in mps-opt and in the API."""

import codecs
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import mps_opt
from mps_opt.api import load
from mps_opt.ir.constants import read_constant
from mps_opt.ir.context import new_context
from mps_opt.ir.ops import body, entry_function, walk
from mps_opt.reading.reader import bytecode_of
from support.engines import run_on_mlx
from support.tools import run_tool

X = np.arange(8, dtype=np.float32).reshape(4, 2)


def formula(x):
    return x * x + x


LOWERED = jax.jit(formula).lower(X)
EXPORTED = jax.export.export(jax.jit(formula))(X)
TEXT = LOWERED.as_text()
BARE = TEXT[TEXT.index("func.func") : TEXT.rindex("}")]
ARTIFACT = stablehlo.serialize_portable_artifact_str(TEXT, stablehlo.get_minimum_version())

FILES = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": f"// A comment\n{TEXT}".replace("\n", "\r").encode(),
    "utf8_bom": TEXT.encode("utf-8-sig"),
    "utf16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf16_be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf16_unmarked": TEXT.encode("utf-16-le"),
    "utf16_be_unmarked": TEXT.encode("utf-16-be"),
    "utf32": TEXT.encode("utf-32"),
    "windows_1252": f"// Déjà vu\n{TEXT}".encode("cp1252"),
    "debug_locations": LOWERED.as_text(debug_info=True).encode(),
    "generic": LOWERED.compiler_ir().operation.get_asm(print_generic_op_form=True).encode(),
    "bare_function": BARE.encode(),
    "other_name": BARE.replace("@main", "@forward").encode(),
    "private_function": BARE.replace("public @main", "private @forward").encode(),
    "bytecode": bytecode_of(LOWERED.compiler_ir()),
    "portable_artifact": ARTIFACT,
    "vhlo_text": str(ir.Module.parse(ARTIFACT, new_context())).encode(),
    "serialised_export": bytes(EXPORTED.serialize()),
}


def ops_of(module):
    module = load(module)
    return [op.get_asm(use_local_scope=True) for op in body(entry_function(module)).operations]


@pytest.mark.parametrize("form", FILES)
def test_every_file_form_gives_the_same_ops(form, tmp_path):
    (path := tmp_path / "model file").write_bytes(FILES[form])
    outcome = run_tool(path)
    assert (outcome.status, outcome.errors) == (0, "")
    assert ops_of(outcome.text) == ops_of(TEXT)


@pytest.mark.parametrize(
    "module",
    [
        LOWERED,
        EXPORTED,
        LOWERED.compiler_ir(),
        LOWERED.compiler_ir().operation,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        FILES["utf16"],
        FILES["other_name"],
        EXPORTED.serialize(),
    ],
    ids=["lowered", "exported", "module", "operation", "bom", "utf16", "renamed", "serialised"],
)
def test_the_api_runs_every_form(module):
    np.testing.assert_array_equal(run_on_mlx(module, X)[0], formula(X))


@pytest.mark.parametrize("spell", [str, lambda path: path], ids=["str", "path"])
def test_the_api_reads_paths(spell, tmp_path):
    (path := tmp_path / "in.mlir").write_text(TEXT)
    assert ops_of(spell(path)) == ops_of(TEXT)
    with pytest.raises(mps_opt.InvalidModuleError, match=r"absent\.mlir:0:0: cannot read"):
        mps_opt.optimize(spell(tmp_path / "absent.mlir"))


def test_the_api_leaves_its_input_alone():
    lowered = jax.jit(jax.nn.softmax).lower(X)
    before = lowered.as_text(debug_info=True)
    mps_opt.optimize(lowered)
    mps_opt.optimize(lowered.compiler_ir())
    assert lowered.as_text(debug_info=True) == before


def test_an_error_points_at_the_users_line():
    call = jax.ffi.ffi_call("no_such_kernel", jax.ShapeDtypeStruct(X.shape, X.dtype))
    lowered, line = jax.jit(lambda x: call(x)).lower(X), sys._getframe().f_lineno
    with pytest.raises(mps_opt.UnsupportedError, match=rf"test_input_forms\.py:{line}:"):
        mps_opt.compile(lowered)


def test_mps_opt_reads_an_export_without_jax_or_mlx(tmp_path):
    (path := tmp_path / "export").write_bytes(FILES["serialised_export"])
    script = (
        "import sys; from mps_opt.tools.opt import main; status = main(sys.argv[1:]);"
        "sys.exit(status or {'jax', 'mlx'} & sys.modules.keys() or 0)"
    )
    command = [sys.executable, "-c", script, path, "--mps-pipeline=target=metal"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "mlx.multiply" in done.stdout


TWO_FUNCTIONS = BARE.replace("@main", "@first") + BARE.replace("@main", "@second").replace(
    "stablehlo.add", "stablehlo.subtract"
)


def test_entry_chooses_among_public_functions():
    np.testing.assert_array_equal(run_on_mlx(TWO_FUNCTIONS, X, entry="second")[0], X * X - X)
    kept = run_tool("--entry=second", stdin=TWO_FUNCTIONS).text
    assert "@second" in kept
    assert "@first" not in kept
    with pytest.raises(mps_opt.InvalidModuleError, match="one of @first, @second with --entry"):
        mps_opt.compile(TWO_FUNCTIONS)
    with pytest.raises(mps_opt.InvalidModuleError, match="there is no @third"):
        mps_opt.optimize(TWO_FUNCTIONS, entry="third")


def test_what_jax_writes_for_a_mesh_of_one_device_is_removed():
    mesh, rows = Mesh(np.array(jax.devices()[:1]), ("rows",)), PartitionSpec("rows")
    sharding = NamedSharding(mesh, rows)

    def sharded(x):
        x = jax.lax.with_sharding_constraint(x, sharding)
        return jax.shard_map(formula, mesh=mesh, in_specs=rows, out_specs=rows)(x)

    function = jax.jit(sharded, in_shardings=sharding, out_shardings=sharding)
    assert "sdy." in function.lower(X).as_text()
    for module in (function.lower(X), jax.export.export(function)(X)):
        assert "sdy." not in str(load(module))
        np.testing.assert_array_equal(run_on_mlx(module, X)[0], formula(X))


def test_an_export_for_several_platforms_takes_the_code_for_the_cpu():
    def function(x):
        return jax.lax.platform_dependent(x, cpu=formula, default=jax.ffi.ffi_call("kernel", x))

    unchecked = [jax.export.DisabledSafetyCheck.custom_call("kernel")]
    exported = jax.export.export(
        jax.jit(function), platforms=["tpu", "cpu", "cuda"], disabled_checks=unchecked
    )(X)
    np.testing.assert_array_equal(run_on_mlx(exported.serialize(), X)[0], formula(X))
    np.testing.assert_array_equal(run_on_mlx(exported, X, optimize=False)[0], formula(X))


@pytest.mark.parametrize(
    ("element", "values"),
    [
        ("f32", np.array([1.5, -2], np.float32)),
        ("i1", np.array([True, False])),
        ("bf16", np.array([1.5, -2], jnp.bfloat16)),
        ("complex<f32>", np.array([1 + 2j, -3j], np.complex64)),
    ],
)
def test_a_constant_in_a_resource_blob_keeps_its_data(element, values):
    text = f"""
      func.func @main() -> tensor<2x{element}> {{
        %0 = stablehlo.constant dense_resource<weights> : tensor<2x{element}>
        return %0 : tensor<2x{element}>
      }}
      {{-# dialect_resources: {{builtin: {{weights: "0x08000000{values.tobytes().hex()}"}}}} #-}}"""
    module = load(run_tool("--mps-fusion", "--cse", stdin=text).text)
    np.testing.assert_array_equal(read_constant(walk(module.operation)[0]), values)
    np.testing.assert_array_equal(run_on_mlx(text)[0], values)
