"""Time and memory of a fit from Parquet through Dask. Writes 8 GB to a temporary folder; needs Linux."""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.dataframe as dd

from constrained_ols import ConstrainedOLS

from . import simulated
from .publish import machine, publish, table

ROWS_PER_FILE = 250_000
TERMS = " + ".join(f"x{j + 1}" for j in range(20))


def run(paths, cov_type):
    start = time.perf_counter()
    model = ConstrainedOLS.from_formula(
        f"y ~ {TERMS}", dd.read_parquet(paths), constraints="sum(slopes) = 1", progress=False
    )
    fit = model.fit(cov_type)
    _ = fit.params, fit.bse, fit.pvalues, fit.restriction_test()
    seconds = time.perf_counter() - start
    # Unlike getrusage, this does not count the memory of the process that started this one.
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()).group(1))
    return [f"{fit.nobs:,}", cov_type, f"{seconds:.1f} s", f"{kilobytes * 1024 / 1e9:.2f} GB"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.parquet" for number in range(50_000_000 // ROWS_PER_FILE)]
        for number, path in enumerate(paths):
            simulated.frame(ROWS_PER_FILE, 20, seed=number).to_parquet(
                path, use_dictionary=False, index=False
            )
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
            rows = [
                fresh.submit(run, paths[: len(paths) // share], cov_type).result()
                for cov_type in ("nonrobust", "HC1")
                for share in (10, 1)
            ]
    text = table(rows, ["Rows", "Covariance", "Time", "Peak memory of the process"])
    publish("performance.md", "scaling", f"{text}\n\n{machine('dask', 'pyarrow')}")
