"""Put measured tables into the docs."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from tabulate import tabulate

DOCS = Path(__file__).parents[1] / "docs"


def table(rows, header):
    return re.sub(r"-{4,}", "---", re.sub(" +", " ", tabulate(rows, header, "github", disable_numparse=True)))


def machine(*packages):
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas", "statsmodels", *packages)
    )
    return (
        f"Measured on {os.cpu_count()} {platform.machine()} cores with Python "
        f"{platform.python_version()}, {versions}."
    )


def publish(page, name, text):
    """Print ``text``, and write it between the page's two ``<!-- name -->`` markers."""
    print(text)
    path, marker = DOCS / page, f"<!-- {name} -->"
    before, _, after = path.read_text(encoding="utf-8").split(marker)
    path.write_text(f"{before}{marker}\n{text}\n{marker}{after}", encoding="utf-8")
