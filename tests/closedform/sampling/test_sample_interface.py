"""What `cf.sample` takes, returns and says, and `diagnose`."""

import signal
import subprocess
import sys

import arviz as az
import numpy as np
import pymc as pm
import pytest

import closedform as cf
from closedform.sampling import SamplingWarning
from models.beta_binomial import beta_binomial
from models.coin_choice import coin_choice
from models.gaussian_mixture import gaussian_mixture
from tests.closedform.sampling.runs import built, sampled


@pytest.mark.parametrize(
    "model",
    [
        beta_binomial(),
        coin_choice(),
        gaussian_mixture([[0, 1], [1, 0], [9, 9], [8, 9]], components=2),
    ],
    ids=["NUTS", "counting", "mixture"],
)
def test_a_seed_fixes_the_draws(model):
    first, again, other = (
        cf.sample(model, draws=200, random_seed=seed, progressbar=False)["posterior"].to_dataset()
        for seed in (5, 5, 6)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_names_dims_and_saving(tmp_path):
    with pm.Model(coords={"town": ["Ayr", "Ely"]}) as model:
        size = pm.Data("size", [1.0, 2.0], dims="town")
        rate = pm.Gamma("rate", 2, 1, dims="town")
        pm.Deterministic("expected", rate * size, dims="town")
        pm.Poisson("count", rate * size, observed=[0, 90], dims="town")
        before = model.str_repr()
        cf.sample(draws=300, chains=3, progressbar=False).to_netcdf(tmp_path / "draws.nc")
    assert model.str_repr() == before
    tree = az.from_netcdf(tmp_path / "draws.nc")
    assert dict(tree["posterior"]["rate"].sizes) == {"chain": 3, "draw": 300, "town": 2}
    assert tree["posterior"]["expected"].sel(town="Ely").mean() == pytest.approx(
        2 * 92 / 3, rel=0.03
    )
    assert tree["observed_data"]["count"].sel(town="Ely") == 90
    assert tree["constant_data"]["size"].sel(town="Ely") == 2
    assert tree["sample_stats"]["diverging"].shape == (3, 300)
    assert tree.attrs["exchangeable"] == "{}"


def test_min_ess_is_reached():
    tree = sampled(beta_binomial(), draws=100, min_ess=5000)
    assert az.ess(tree)["p"] >= 5000


def test_it_reports_unless_told_not_to(capsys):
    cf.sample(beta_binomial(), progressbar=False)
    assert capsys.readouterr() == ("", "")
    for progressbar in (None, True):
        cf.sample(beta_binomial(), progressbar=progressbar)
        printed, messages = capsys.readouterr()
        assert not printed
        assert all(word in messages for word in ("R-hat", "ESS", "divergent"))


def test_a_hopeless_run_ends_with_advice(capfd):
    model = built(lambda: pm.Bernoulli("y", logit_p=pm.Flat("logit"), observed=[1, 1]))
    with pytest.warns(SamplingWarning, match="may be wrong.*Try"):
        cf.sample(model, draws=100, random_seed=1, progressbar=False)
    assert "panicked" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 0},
        {"draws": 10.5},
        {"draws": 10**9},
        {"chains": 0},
        {"min_ess": -1},
        {"min_ess": np.nan},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cf.sample(beta_binomial(), **options)


def test_models_without_a_posterior_are_refused():
    with pytest.raises(TypeError, match="pm.Model, not function"):
        cf.sample(beta_binomial)
    with pytest.raises(ValueError, match="no free variables"):
        cf.sample(built(lambda: pm.Normal("y", observed=1)))
    with pytest.raises(ValueError, match="'x' has a flat prior"):
        cf.sample(built(lambda: pm.Flat("x")))


def test_data_outside_the_support_are_named():
    model = built(lambda: pm.Poisson("calls", pm.Gamma("rate", 1, 1), observed=-1))
    with pytest.raises(ValueError, match="density of calls is zero"):
        sampled(model)


INTERRUPTED = """
import sys, threading, numpy as np, pymc as pm, closedform as cf
def model(size):
    with pm.Model() as model:
        pm.Laplace("y", pm.Normal("mu", 0, 9), 1, observed=np.linspace(0, 1, size))
    return model
cf.sample(model(9), progressbar=False)
threading.Timer(1, print, ["sampling"], {"flush": True}).start()
try:
    cf.sample(model(100_000), draws=2_000_000, progressbar=False)
except KeyboardInterrupt:
    print("stopped")
assert not [name for name in sys.modules if name.startswith("closedform.engine")]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_an_hour_long_run_that_never_loaded_the_exact_engine():
    def default_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=default_handler
    ) as process:
        try:
            assert process.stdout.readline() == "sampling\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=120)[0] == "stopped\n"
            assert process.returncode == 0
        finally:
            process.kill()
