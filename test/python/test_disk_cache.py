"""Compiled programs on disk."""

import os
import random
import stat
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest

import mps_opt
from mps_opt import compiler, disk_cache
from support.case import normal
from support.trees import assert_same

X = normal(600)


def module(seed=0):
    offset, table = (normal(600, dtype=t, seed=seed + 1) for t in (jnp.float32, jnp.bfloat16))
    return f"""
    func.func @main(%x: tensor<600xf32>) -> (tensor<600xf32>, tensor<600xbf16>) {{
      %offset = stablehlo.constant dense<"0x{offset.tobytes().hex()}"> : tensor<600xf32>
      %table = stablehlo.constant dense<"0x{table.tobytes().hex()}"> : tensor<600xbf16>
      %sum = stablehlo.add %x, %offset : tensor<600xf32>
      return %sum, %table : tensor<600xf32>, tensor<600xbf16>
    }}"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(disk_cache, "SHORTEST_COMPILE_SECONDS", 0)
    return tmp_path / "cache"


@pytest.fixture
def compilations(monkeypatch):
    seen, emit = [], compiler.emit
    monkeypatch.setattr(compiler, "emit", lambda m, **k: seen.append(1) or emit(m, **k))
    return seen


def test_a_second_compilation_is_read_back_from_private_files(folder, compilations):
    first, second = mps_opt.compile(module()), mps_opt.compile(module())
    assert len(compilations) == 1
    assert (second.source, second.arguments) == (first.source, first.arguments)
    assert_same(second(X), mps_opt.to_jax(first(X)), tolerance=0)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.iterdir())] == [0o700, 0o600]


def test_whatever_changes_the_program_changes_the_key(folder, compilations, monkeypatch):
    mps_opt.compile(module())
    mps_opt.compile(module(seed=1))
    mps_opt.compile(module(), optimize=False)
    mps_opt.compile(module(), target="cuda")
    monkeypatch.setenv("MPS_OPT_NO_OPTIMIZE", "1")
    mps_opt.compile(module())
    monkeypatch.setattr(disk_cache, "_compiler", lambda: "another version")
    mps_opt.compile(module())
    assert len(compilations) == len(list(folder.iterdir())) == 6


def test_nothing_is_written_once_the_compiler_was_edited(folder, tmp_path, monkeypatch):
    """The process then runs a mix of old and new code, which no key describes."""
    (tmp_path / "edited.py").write_text("")
    monkeypatch.setattr(disk_cache, "_compiler", lambda: "this version")
    monkeypatch.setattr(disk_cache, "_PACKAGE", tmp_path)
    mps_opt.compile(module())
    assert not list(folder.iterdir())


def test_a_path_is_keyed_by_what_it_holds(folder, tmp_path):
    for seed in range(2):
        (tmp_path / "in.mlir").write_text(module(seed))
        assert_same(
            mps_opt.compile(str(tmp_path / "in.mlir"))(X)[0], X + normal(600, seed=seed + 1)
        )


def test_a_damaged_entry_is_never_believed_and_is_rebuilt(folder):
    text = module()
    want = mps_opt.compile(text)
    (entry,) = folder.iterdir()
    whole, rng = entry.read_bytes(), random.Random(0)
    for at in [*rng.sample(range(len(whole)), 50), *range(len(whole) - 200, len(whole))]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            if (found := disk_cache.read(entry.stem)) is not None:
                assert found.source == want.source
    entry.write_bytes(whole[:100])
    assert_same(mps_opt.compile(text)(X), mps_opt.to_jax(want(X)))
    assert disk_cache.read(entry.stem) is not None


def test_the_least_recently_used_entry_goes_first(folder, compilations, monkeypatch):
    mps_opt.compile(module(0))
    mps_opt.compile(module(1))
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", str(entry.stat().st_size * 5 // 2))
    (folder / "notes.txt").write_text("not ours")
    for seed in (0, 2, 0):
        mps_opt.compile(module(seed))
    assert len(compilations) == 3
    assert sorted(path.suffix for path in folder.iterdir()) == [".mpsopt", ".mpsopt", ".txt"]


def test_readers_see_whole_entries_while_others_write(folder):
    source = mps_opt.compile(module()).source
    (entry,) = folder.iterdir()
    artifact = disk_cache.read(entry.stem)

    def write_and_read(_):
        disk_cache.write(entry.stem, artifact)
        return disk_cache.read(entry.stem).source

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, range(60))) == {source}
    assert list(folder.iterdir()) == [entry]


def test_a_folder_that_others_can_write_is_not_used(folder):
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users"):
        mps_opt.compile(module())
    assert not list(folder.iterdir())


def test_a_cache_that_cannot_be_made_is_no_error(folder):
    folder.write_text("a file")
    assert_same(mps_opt.compile(module())(X)[0], X + normal(600, seed=1))


def test_tiny_programs_and_a_bound_of_zero_touch_no_disk(folder, monkeypatch):
    mps_opt.compile(jax.jit(jnp.negative).lower(X).as_text())
    monkeypatch.setenv("MPS_OPT_DISK_CACHE_BYTES", "0")
    mps_opt.compile(module())
    assert not folder.exists()
