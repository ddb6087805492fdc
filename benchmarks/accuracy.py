"""Correct digits on NIST's linear regression sets, beside R's lm and statsmodels. Needs Rscript."""

import subprocess
import warnings

import numpy as np
import statsmodels.api as sm

from constrained_ols import ConstrainedOLS
from tests.helpers import digits, nist_sets

from .publish import publish, table

# Hexadecimal carries every bit both ways.
R_CODE = """
rows <- as.matrix(read.table(file("stdin"), colClasses = "numeric"))
estimate <- coef(lm(rows[, 1] ~ 0 + rows[, -1]))
cat(sprintf("%a", ifelse(is.na(estimate), 0, estimate)))
"""


def r_lm(y, X):
    text = "\n".join(" ".join(map(float.hex, row)) for row in np.column_stack([y, X]).tolist())
    printed = subprocess.run(
        ["Rscript", "-e", R_CODE], input=text, capture_output=True, text=True, check=True
    )
    return np.array([float.fromhex(value) for value in printed.stdout.split()])


def main():
    warnings.simplefilter("ignore")  # statsmodels warns that Filip looks singular.
    found = {}
    for name, y, X, params, bse in nist_sets():
        ours = ConstrainedOLS(y, X).fit()
        estimates = ours.params, r_lm(y, X), sm.OLS(y, X).fit().params
        found[name] = [max(digits(estimate, params), 0) for estimate in estimates] + [digits(ours.bse, bse)]
    found["Mean"] = np.mean(list(found.values()), axis=0)
    rows = [[name, *(f"{value + 0.0:.1f}" for value in values)] for name, values in found.items()]
    publish(
        "performance.md",
        "accuracy",
        table(rows, ["Set", "Ours", "R `lm`", "statsmodels", "Our standard errors"]),
    )
