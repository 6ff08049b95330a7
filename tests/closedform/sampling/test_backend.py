"""The internals of nutpie, Numba and PyTensor's Numba backend that the sampler leans on."""

import dataclasses
import inspect
import pkgutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nutpie
import pymc as pm
import pytest
from nutpie.compile_pymc import CompiledPyMCModel
from scipy import special, stats

import closedform as cf
from closedform.sampling.backend import compiler, program
from closedform.sampling.backend.umbrellas import under_umbrella
from closedform.sampling.density import Density
from closedform.sampling.nuts.target import Target
from tests.closedform.sampling.runs import built


@pytest.mark.parametrize(
    "name",
    [
        "numba.core.caching:Cache.load_overload",
        "numba.core.base:BaseContext.get_function_pointer_type",
        "numba.types:CompileResultWAP",
        "numba.types:ExternalFunctionPointer",
        "nutpie.compile_pymc:address_as_void_pointer",
        "nutpie._lib:PyTrace.get_arrow_trace",
        "pytensor.link.numba.cache:NUMBA_CACHE_PATH",
        "pytensor.link.numba.cache:compile_numba_function_src",
        "pytensor.link.numba.dispatch:numba_funcify",
        "pytensor.tensor.special:LogSumExp._props_dict",
    ],
)
def test_a_private_name_is_where_the_backend_expects_it(name):
    assert pkgutil.resolve_name(name) is not None


def test_nutpies_model_has_the_fields_that_the_backend_fills():
    required = {
        field.name
        for field in dataclasses.fields(CompiledPyMCModel)
        if field.default is field.default_factory is dataclasses.MISSING
    }
    filled = """dims compiled_logp_func compiled_expand_func initial_point_func shared_data
        shared_var_keys user_data n_expanded shape_info logp_func expand_func _n_dim
        _shapes _coords"""
    assert required == set(filled.split())
    assert "return_raw_trace" in inspect.signature(nutpie.sample).parameters


def test_pytensor_announces_object_mode_in_the_words_that_the_backend_looks_for():
    from pytensor.link.numba.dispatch.basic import generate_fallback_impl

    assert "object mode" in inspect.getsource(generate_fallback_impl)


def gaussian():
    return built(lambda: pm.Normal("y", pm.Normal("mu", 0, 3, shape=2), 1.5, observed=[1, 2]))


@pytest.mark.parametrize("dense", [False, True])
def test_an_umbrella_is_a_gaussians_responsibility(dense):
    density = Target(Density(gaussian()), {}, print).kernel
    generator = np.random.default_rng(0)
    centres, heights = generator.normal(size=(3, 2)), generator.normal(size=3)
    whitening = generator.normal(size=(3, 2, 2) if dense else (3, 2))
    matrices = whitening if dense else whitening[:, None] * np.eye(2)

    def expected(x):
        scores = np.einsum("kij,kj->ki", matrices, x - centres)
        umbrella = special.log_softmax(heights - (scores**2).sum(axis=1) / 2)[1]
        return umbrella + (stats.norm.logpdf(x, 0, 3) + stats.norm.logpdf([1, 2], x, 1.5)).sum()

    x = np.array([0.3, -0.4])
    logp, gradient = under_umbrella(density, centres, whitening, heights, 1)(x)
    assert logp == pytest.approx(expected(x))
    slopes = [(expected(x + step) - expected(x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr("pytensor.link.numba.cache.NUMBA_CACHE_PATH", tmp_path)
    monkeypatch.setattr(compiler, "NUMBA_CACHE_PATH", tmp_path)
    return tmp_path


def compile_one(key):
    return compiler.c_function("def one(x):\n    return x + 1", "one", "int64(int64)", key)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_entry_of_the_cache_is_built_again(cache, ending, kept):
    compile_one("key")
    (path,) = cache.glob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:kept])
    compile_one("key")
    assert compile_one("key").dispatcher.stats.cache_hits


def test_a_damaged_entry_of_pytensors_own_is_named(cache):
    def compile_outer():
        inner = compiler.compile_numba_function_src(
            "def f(x):\n    return x", "f", {}, cache_key="a"
        )
        jitted = compiler.numba.njit(cache=True)(inner)
        compiler.c_function("def g(x):\n    return f(x)", "g", "int64(int64)", None, f=jitted)

    compile_outer()
    (path,) = cache.glob("*.nbc")
    path.write_bytes(b"junk")
    with pytest.raises(compiler.DamagedCache, match="Delete that folder") as raised:
        compile_outer()
    assert str(cache) in str(raised.value)


def test_threads_leave_no_warnings_filter_behind(monkeypatch):
    model = gaussian()

    def sample(seed):
        return cf.sample(model, draws=100, random_seed=seed, progressbar=False)["posterior"]

    alone = sample(0)
    monkeypatch.setattr(program, "_forms", {})
    before = list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(sample, range(3)))
    assert warnings.filters == before
    assert together[0].equals(alone)
