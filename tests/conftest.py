import matplotlib
import pytest
from helpers import simulate
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return simulate()


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few hundred rows take the paths that millions do."""
    monkeypatch.setattr("constrained_ols.core.rows.BLOCK_CELLS", 64)
    monkeypatch.setattr("constrained_ols.design.from_formula.BLOCK_CELLS", 0)
    monkeypatch.setattr("constrained_ols.core.factor.CHOLESKY_LEAST_CELLS", 0)
