"""The examples in the manual and the docstrings run, and the manual's links lead somewhere."""

import doctest
import importlib
import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch

import softdtw

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAMEWORKS = ("darts", "neuralforecast", "pytorch_forecasting")  # not dependencies
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "softdtw").rglob("*.py"))
    if ">>>" in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)


def run_blocks(page, framework=None):
    """Run a page's Python, without the recipes for other frameworks, and return its variables."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if not any(f"from {each} " in block for each in FRAMEWORKS if each != framework):
            exec(compile(block, page.name, "exec"), names)
    return names


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    run_blocks(page)
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), anchor


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_learns_to_forecast_the_next_peak(framework):
    pytest.importorskip(framework)
    names = run_blocks(ROOT / "docs" / "frameworks.md", framework)
    forecast, peaks = names["forecast"], names["peaks"] - len(names["values"])
    assert forecast.shape == (24,) and forecast.max() > 0.5 > 2 * abs(forecast).mean()
    assert abs(peaks - forecast.argmax()).min() <= 3


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    names = {"torch": torch, "softdtw": softdtw}
    result = doctest.testmod(importlib.import_module(name), extraglobs=names, verbose=False)
    assert result.attempted and not result.failed


def test_the_reference_names_every_public_function_and_module():
    code = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    named = {re.match(r"[\w.]*", each)[0] for each in code}
    public = {*softdtw.__all__, *(f"nn.{name}" for name in softdtw.nn.__all__)} - {"nn"}
    assert public - named == set()


def test_only_functions_that_take_a_metric_hide_their_options():
    public = [getattr(softdtw, name) for name in softdtw.__all__ if name != "nn"]
    for each in public + [getattr(softdtw.nn, name) for name in softdtw.nn.__all__]:
        parameters = inspect.signature(each).parameters
        hidden = any(k.kind == k.VAR_KEYWORD for k in parameters.values())
        assert not hidden or "metric" in parameters, each


def test_the_demo_shows_soft_dtw_keeping_the_shape(capsys):
    main = runpy.run_path(str(ROOT / "examples" / "forecast.py"))["main"]
    main.__globals__["STEPS"] = 300
    main()
    by_mse, by_soft_dtw = map(float, re.findall(r"DTW ([\d.]+)\n", capsys.readouterr().out))
    assert by_soft_dtw < by_mse and Path("demo.png").exists()


def test_spoken_digits_are_recognised(data, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["spoken_digits.py", str(data / "fsdd")])
    runpy.run_path(str(ROOT / "examples" / "spoken_digits.py"), run_name="__main__")
    assert int(capsys.readouterr().out.split()[0]) >= 50
