"""Models of real data, which are read from CSV files in a folder that the user gives.

`rat_tumors.csv` is from stan-dev/example-models (Tarone, 1982), and the others are from Rdatasets.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm


def build(read: Callable[[Path], None], folder: Path) -> pm.Model:
    """Return the model that `read` declares."""
    with pm.Model() as model:
        read(folder)
    return model


def titanic(folder: Path) -> None:
    """Survival by class, sex and age, as a logistic regression."""
    table = pd.read_csv(folder / "titanic_passengers.csv").dropna(subset="age")
    x = np.column_stack([table["sex"] == "male", table["age"] / 10 - 3])
    by_class = pm.Normal("by_class", 0, 2.5, shape=3)[pd.factorize(table["pclass"])[0]]
    odds = by_class + x @ pm.Normal("b", 0, 2.5, shape=2)
    pm.Bernoulli("survived", logit_p=odds, observed=table["survived"] == "survived")


def penguin_masses(folder: Path) -> None:
    """Body mass by species and flipper length, with Student t errors."""
    table = pd.read_csv(folder / "penguins.csv").dropna(subset="body_mass_g")
    by_species = pm.Normal("by_species", 4, 2, shape=3)[pd.factorize(table["species"])[0]]
    mu = by_species + pm.Normal("b", 0, 1) * (table["flipper_length_mm"].to_numpy() / 10 - 20)
    nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfNormal("sigma", 1)
    pm.StudentT("mass", nu=nu, mu=mu, sigma=sigma, observed=table["body_mass_g"] / 1000)


def rat_tumors(folder: Path) -> None:
    """Bayesian Data Analysis, chapter 5: 71 experiments, each with a logit of its own."""
    tumors, rats = pd.read_csv(folder / "rat_tumors.csv", comment="#").to_numpy().T[-2:]
    spread = pm.HalfNormal("sigma", 1) * pm.Normal("z", shape=len(rats))
    pm.Binomial("tumors", rats, logit_p=pm.Normal("mu", 0, 2) + spread, observed=tumors)


def geyser_waits(folder: Path) -> None:
    """The minutes between eruptions of Old Faithful, as two ordered components."""
    waiting = pd.read_csv(folder / "old_faithful.csv")["waiting"]
    mu = pm.Normal("mu", [60, 80], 15, transform=pm.distributions.transforms.ordered)
    w, sd = pm.Dirichlet("w", np.ones(2)), pm.HalfNormal("sd", 10, shape=2)
    pm.NormalMixture("waiting", w, mu, sd, observed=waiting)


MODELS: list[Callable[[Path], None]] = [titanic, penguin_masses, rat_tumors, geyser_waits]
