"""Simulation-based calibration of `cf.sample` on the Gaussian mixture.

    python -m benchmarks.calibrate_mixture [--runs 120]

Parameters are drawn from the prior and data from them, by SciPy and not from the model. If the
posterior is right, the rank of the true value among the draws is uniform, for any quantity.
"""

import argparse
import warnings

import numpy as np
from scipy import special, stats

import closedform as cf
from benchmarks.timing import print_table
from models.gaussian_mixture import gaussian_mixture

COMPONENTS, FEATURES, POINTS = 2, 2, 30
CONCENTRATION, KAPPA, NU = 4, 0.1, 5
KEPT = 100
LEVEL = 0.001


def simulate(generator: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """Weights, means and covariances drawn from the prior, and data drawn from them."""
    weights = generator.dirichlet(np.full(COMPONENTS, CONCENTRATION))
    covariances = stats.invwishart(NU, np.eye(FEATURES)).rvs(COMPONENTS, generator)
    origin = np.zeros(FEATURES)
    means = np.array([generator.multivariate_normal(origin, each / KAPPA) for each in covariances])
    labels = generator.choice(COMPONENTS, POINTS, p=weights)
    data = np.array([generator.multivariate_normal(means[k], covariances[k]) for k in labels])
    return [weights, means, covariances], data


def quantities(parameters: list[np.ndarray], data: np.ndarray) -> dict[str, float]:
    """Numbers that do not depend on the labels."""
    weights, means, covariances = parameters
    left, right = np.argsort(means[:, 0])
    densities = [
        stats.multivariate_normal.logpdf(data, *each)
        for each in zip(means, covariances, strict=True)
    ]
    return {
        "left weight": weights[left],
        "left mean, first feature": means[left, 0],
        "right mean, second feature": means[right, 1],
        "left variance, first feature": covariances[left, 0, 0],
        "right covariance": covariances[right, 0, 1],
        "log likelihood": special.logsumexp(densities, axis=0, b=weights[:, None]).sum(),
    }


def ranks(seed: int) -> tuple[dict[str, float], bool]:
    """Each true quantity's place among the draws, from 0 to 1, and whether the sampler warned."""
    generator = np.random.default_rng(seed)
    truth, data = simulate(generator)
    model = gaussian_mixture(
        data,
        components=COMPONENTS,
        concentration=CONCENTRATION,
        prior_mean=0,
        component_sd=1,
        kappa=KAPPA,
        nu=NU,
    )
    with warnings.catch_warnings(action="always", record=True) as notes:
        tree = cf.sample(model, draws=1000, chains=2, random_seed=generator, progressbar=False)
    names = ("weights", "means", "covariances")
    arrays = [
        np.concatenate(np.asarray(tree["posterior"][name]))[:: 2000 // KEPT] for name in names
    ]
    drawn = [quantities(list(each), data) for each in zip(*arrays, strict=True)]
    # A uniform share of one rank turns the discrete uniform into the continuous one.
    places = {
        name: (sum(each[name] < value for each in drawn) + generator.random()) / (KEPT + 1)
        for name, value in quantities(truth, data).items()
    }
    return places, bool(notes)


def calibrate(runs: int) -> tuple[dict[str, np.ndarray], int]:
    """The places of each quantity over all runs, and the number of runs with a warning."""
    results = [ranks(seed) for seed in range(runs)]
    places = {name: np.array([each[name] for each, _ in results]) for name in results[0][0]}
    return places, sum(warned for _, warned in results)


def p_value(places: np.ndarray) -> float:
    """The places show a shift, and their distance from the middle a wrong width."""
    tests = (stats.kstest(values, "uniform") for values in (places, abs(2 * places - 1)))
    return min(1, 2 * min(test.pvalue for test in tests))


def main(runs: int = 120) -> None:
    """Print how uniform the ranks are, and exit with an error if they are not."""
    places, warned = calibrate(runs)
    print(f"Gaussian mixture: {runs} simulated data sets, {warned} sampled with a warning\n")
    print_table(
        ["Quantity", "In the central 50%", "In the central 90%", "Uniform ranks, p"],
        (
            [
                name,
                *(f"{np.mean(abs(x - 0.5) < half):.0%}" for half in (0.25, 0.45)),
                f"{p_value(x):.2g}",
            ]
            for name, x in places.items()
        ),
    )
    if min(map(p_value, places.values())) < LEVEL / len(places):
        raise SystemExit("- The mixture is calibrated: MISSED.")
    print("- The mixture is calibrated: met.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=120)
    main(parser.parse_args().runs)
