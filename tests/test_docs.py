"""The manual's examples run and print what it says, and it lists everything."""

import contextlib
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import fit

import constrained_ols as co

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "path", [path for path in PAGES if "```python" in PAGES[path]], ids=lambda path: path.name
)
def test_examples(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, want in EXAMPLE.findall(PAGES[path]):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        assert printed.getvalue().split() == want.split()


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target in re.findall(r"\]\((?!http)([\w./-]+)[#)]", text):
            assert (path.parent / target).exists(), (path.name, target)


def test_every_member_is_documented(data):
    ours, theirs = fit("y ~ a", data), sm.OLS(np.arange(3.0), np.ones(3)).fit()
    for page, names in (
        ("api.md", [*co.__all__, *dir(ours), *dir(co.ConstrainedOLS)]),
        ("statsmodels.md", dir(theirs)),
    ):
        listed = set(re.findall(r"[`.](\w+)", PAGES[ROOT / "docs" / page]))
        assert {name for name in names if not name.startswith("_")} <= listed


def test_first_fit_loads_no_heavy_package():
    script = (
        "import runpy, sys; runpy.run_module('constrained_ols', run_name='__main__');"
        "print({'statsmodels', 'matplotlib', 'dask', 'scipy.stats'} & set(sys.modules))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    ).stdout
    assert "F(1, 24) = 0.116" in printed and printed.endswith("set()\n")
