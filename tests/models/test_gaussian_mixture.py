import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from closedform.checks import InputError
from models.gaussian_mixture import gaussian_mixture


@pytest.mark.parametrize("components", [1, 2])
def test_the_density_is_the_documented_one(components):
    data = np.array([[0.0, 1], [2, 1], [1, 5]])
    model = gaussian_mixture(
        data,
        components=components,
        concentration=2,
        prior_mean=1,
        component_sd=[1, 2],
        kappa=0.5,
        nu=5,
    )
    precisions = np.array([[[2, 0.5], [0.5, 1]], [[1, 0], [0, 3]]])[:components]
    means, weights = np.array([[0.0, 2], [1, 1]])[:components], np.array([0.3, 0.7])
    values = {"precisions": precisions, "means": means}
    expected = 0
    if components == 2:
        values["weights"], expected = weights, stats.dirichlet.logpdf(weights, [2, 2])
    densities = []
    for precision, mean in zip(precisions, means, strict=True):
        expected += stats.wishart.logpdf(precision, 5, np.diag([1, 1 / 4]))
        expected += stats.multivariate_normal.logpdf(mean, [1, 1], np.linalg.inv(precision / 2))
        densities.append(stats.multivariate_normal.logpdf(data, mean, np.linalg.inv(precision)))
    expected += special.logsumexp(densities, 0, weights[:, None] if components == 2 else 1).sum()
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    assert plain.compile_logp(mode="FAST_COMPILE")(values) == pytest.approx(expected)


def test_the_example_is_iris():
    model = gaussian_mixture()
    assert model.rvs_to_values[model["points"]].data.shape == (150, 4)
    assert len(model.coords["component"]) == 3
    assert model.coords["feature"][0] == "sepal length (cm)"


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("components", 0),
        ("components", 1.5),
        ("components", 1000),
        ("concentration", 0),
        ("kappa", -1),
        ("nu", 1),
        ("component_sd", [1, 0]),
        ("prior_mean", [1, 2, 3]),
        ("data", [[1, np.nan], [2, 3]]),
        ("data", [[1, 1], [1, 2]]),
        ("data", []),
    ],
)
def test_bad_input_names_the_argument(argument, value):
    with pytest.raises(InputError, match=f"^{argument} "):
        gaussian_mixture(**{"data": [[0, 1], [2, 3], [5, 2]], argument: value})
