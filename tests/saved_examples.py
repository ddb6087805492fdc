"""The fits stored in ``reference/format1``."""

import numpy as np
import pandas as pd
from helpers import fit

from constrained_ols import ConstrainedOLS, datasets

STATES = datasets.load("states").query("region <= 2")
NEW = STATES.iloc[[3, 80]].assign(unemp=[5.0, 7.5])


def bent(x, at=6.0):
    return np.maximum(x - at, 0)


def examples():
    dated = STATES.set_index(
        ["state", pd.to_datetime(STATES.year.astype(str), format="%Y").dt.tz_localize("Europe/Paris")]
    )
    terms = "center(np.log(pc)) + bs(year, df=4) + all_levels(region) + bent(unemp) + I(emp - emp.mean())"
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "state"}}
    X = np.log(STATES[["pcap", "pc", "emp"]].to_numpy())
    return {
        "formula": fit(
            f"np.log(gsp) ~ {terms}",
            dated,
            "sum(all_levels(region)) = 0, bent(unemp) = 0.01",
            "emp",
            **clustered,
        ),
        "arrays": ConstrainedOLS(np.log(STATES.gsp.to_numpy()), X, "sum(slopes) = 1, slopes >= 0").fit("HC3"),
    }
