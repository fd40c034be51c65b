"""Passes ask a target what it can do. Only `targets/` knows the targets by name."""

import ast
from pathlib import Path

import pytest

import mps_opt
from mps_opt.targets.records import TARGETS

PACKAGE = Path(mps_opt.__file__).parent
RECORDS = {name.upper() for name in TARGETS}


def names_a_target(node):
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return any(map(names_a_target, node.elts))
    if isinstance(node, ast.Constant):
        return node.value in TARGETS
    return getattr(node, "id", getattr(node, "attr", None)) in RECORDS


def comparisons(source):
    for node in ast.walk(ast.parse(source)):
        compared = []
        if isinstance(node, ast.Compare):
            compared = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            compared = [node.value]
        elif isinstance(node, ast.Dict):
            compared = node.keys
        if any(map(names_a_target, compared)):
            yield node.lineno


@pytest.mark.parametrize(
    "source",
    ['t.name == "cpu"', 'name in ("metal", "cuda")', "t is records.METAL", '{"cuda": 1}[name]'],
)
def test_the_search_finds_a_comparison(source):
    assert list(comparisons(source)) == [1]


def test_no_pass_compares_the_name_of_a_target():
    folders = "analysis", "dialects", "emitter", "matching", "passes", "rewrite"
    files = [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    assert len(files) > 100
    assert not [f"{path}:{line}" for path in files for line in comparisons(path.read_text())]
