"""The loops that stand in for LAPACK. The run-time check sees values, but not gradients."""

import numpy as np
import pytest

from closedform.sampling.backend.matrices import Cholesky, Inverse
from closedform.sampling.density import Density
from closedform.sampling.nuts.target import Target
from models.gaussian_mixture import gaussian_mixture


@pytest.mark.parametrize("side", [1, 2, 5])
def test_the_loops_match_numpy(side):
    matrices = np.random.default_rng(side).normal(size=(2, 3, side, side))
    np.testing.assert_allclose(Inverse.loops(matrices), np.linalg.inv(matrices))
    square = matrices @ matrices.mT
    np.testing.assert_allclose(Cholesky.loops(square), np.linalg.cholesky(square))


def test_inverse_pivots():
    swap = np.array([[[0.0, 2], [4, 0]]])
    np.testing.assert_allclose(Inverse.loops(swap), [[[0, 0.25], [0.5, 0]]])


def test_a_mixtures_gradient_matches_differences_of_its_density():
    generator = np.random.default_rng(0)
    target = Target(Density(gaussian_mixture(generator.normal(size=(20, 2)))), {}, print)
    position = target.start + generator.normal(0, 0.3, len(target.start))
    differences = [
        (target.kernel(position + step)[0] - target.kernel(position - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(len(position))
    ]
    np.testing.assert_allclose(target.kernel(position)[1], differences, atol=1e-5)
