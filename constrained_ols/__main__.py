"""``python -m constrained_ols``: a first fit, of constant returns to scale in US primary metals."""

from . import ConstrainedOLS, datasets

if __name__ == "__main__":
    model = ConstrainedOLS.from_formula(
        "np.log(output) ~ np.log(labor) + np.log(capital)",
        datasets.load("metals"),
        constraints="np.log(labor) + np.log(capital) = 1",
    )
    print(datasets.SOURCES["metals"], model.fit().summary(), sep="\n\n")
