"""Imports follow the layers of docs/architecture.md, and have no cycle."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["kernels", "bands", "steps"],
    ["core"],
    ["functional", "divergences", "search"],
    ["gromov"],
    ["sets"],
    ["averaging", "rewards"],
    ["nn", "plot", "files"],
    ["estimators"],
    ["cli"],
    ["__main__"],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def modules_in(folder):
    paths = (ROOT / folder).rglob("*.py")
    names = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    return {name.removesuffix(".__init__"): path for name, path in names.items()}


def imported_by(path, known):
    """The modules that a file imports anywhere in it."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found |= {each.name for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
            found |= {name if name in known else node.module for name in names}
    return found


PACKAGE = modules_in("softdtw")
# The package itself only lends its names, each on first use.
INNER = PACKAGE.keys() - {"softdtw"}
IMPORTS = {name: imported_by(PACKAGE[name], PACKAGE) & INNER for name in INNER}


def test_few_modules_lie_directly_in_the_package():
    assert len(list((ROOT / "softdtw").glob("*.py"))) <= 10


def test_a_layer_imports_only_from_itself_and_from_below():
    def level(name):
        return LEVELS[name.split(".")[1]]

    assert [(a, b) for a, names in IMPORTS.items() for b in names if level(b) > level(a)] == []


def test_there_is_no_cycle():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_the_manual_names_every_layer():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    parts = LEVELS.keys() - {"__main__"}
    assert {
        part for part in parts if f"`{part}/`" not in text and f"`{part}.py`" not in text
    } == set()


@pytest.mark.parametrize("folder", ["softdtw", "benchmarks", "experiments", "examples"])
def test_nothing_imports_the_tests(folder):
    for name, path in modules_in(folder).items():
        assert not any(each.split(".")[0] == "tests" for each in imported_by(path, ())), name
