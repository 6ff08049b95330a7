"""All marginals of Bayesian networks: `cf.exact` against pgmpy and pyAgrum.

    python -m benchmarks.networks [FOLDER of .bif files]

Without a folder it uses random networks of pgmpy's making. All sides start from a built model and
use one thread. pgmpy runs variable elimination for each variable, and pyAgrum a junction tree.
"""

import sys
from pathlib import Path
from typing import Any

import networkx
import numpy as np
import pyagrum
import pymc as pm
import pytensor.tensor as pt
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader
from scipy import stats

import closedform as cf
from benchmarks.timing import median_seconds, milliseconds, print_table

REPEATS = 7


def tables(network: Any) -> list[tuple[str, list[str], np.ndarray]]:
    """List each variable, parents first, with its parents and its rows of probabilities."""
    own = map(network.get_cpds, networkx.topological_sort(network))
    return [(x.variable, x.variables[1:], np.moveaxis(x.values, 0, -1).copy()) for x in own]


def as_pymc(network: Any, evidence: dict[str, int]) -> pm.Model:
    """Write one of pgmpy's networks as a PyMC model."""
    with pm.Model() as model:
        for name, parents, table in tables(network):
            rows, index = pt.as_tensor(table), tuple(model[parent] for parent in parents)
            pm.Categorical(name, rows[index] if parents else rows, observed=evidence.get(name))
    return model


def as_pyagrum(network: Any) -> Any:
    """Write one of pgmpy's networks as one of pyAgrum's."""
    copy = pyagrum.BayesNet()
    for name, parents, table in tables(network):
        copy.add(name, table.shape[-1])
        # The parent that is added last gets the first axis.
        for parent in reversed(parents):
            copy.addArc(parent, name)
        copy.cpt(name)[:] = table
    return copy


def likely_evidence(network: Any) -> dict[str, int]:
    """A fifth of the variables, from one draw of the network."""
    rng = np.random.default_rng(0)
    draw = cf.exact(as_pymc(network, {})).draw(1, random_seed=rng)["posterior"]
    names = rng.choice(sorted(network.nodes), max(len(network) // 5, 1), replace=False)
    return {str(name): int(draw[name].item()) for name in names}


def race(network: Any, evidence: dict[str, int]) -> tuple[list[float], float]:
    """Our time, pgmpy's and pyAgrum's, and the largest difference between the answers."""
    unknown = [name for name in network.nodes if name not in evidence]
    named = {name: network.get_cpds(name).state_names[name][x] for name, x in evidence.items()}
    states = {name: np.arange(network.get_cardinality(name)) for name in unknown}

    def ours(model: pm.Model) -> list[np.ndarray]:
        posterior = cf.exact(model)
        return [posterior[name].pmf(states[name]) for name in unknown]

    def by_pgmpy(own: Any) -> list[np.ndarray]:
        solver = VariableElimination(own)
        return [solver.query([name], named, show_progress=False).values for name in unknown]

    def by_pyagrum(own: Any) -> list[np.ndarray]:
        solver = pyagrum.LazyPropagation(own)
        solver.setNumberOfThreads(1)
        solver.setEvidence(evidence)
        solver.makeInference()
        return [solver.posterior(name).toarray() for name in unknown]

    sides = [
        (lambda: as_pymc(network, evidence), ours),
        (lambda: network, by_pgmpy),
        (lambda: as_pyagrum(network), by_pyagrum),
    ]
    answers = np.array([np.concatenate(solve(build())) for build, solve in sides])
    times = [median_seconds(build, solve, REPEATS) for build, solve in sides]
    return times, np.ptp(answers, axis=0).max()


def main() -> None:
    """Print the times, and how many times faster than each of the others we are."""
    if len(sys.argv) > 1:
        files = sorted(Path(sys.argv[1]).glob("*.bif"))
        networks = {file.stem: BIFReader(str(file)).get_model() for file in files}
    else:
        networks = {
            f"random {size}": DiscreteBayesianNetwork.get_random(
                size, n_edges=round(1.3 * size), n_states=3, seed=0
            )
            for size in (10, 40, 80)
        }
    rows, ratios = [], []
    for name, network in networks.items():
        for evidence in ({}, likely_evidence(network)):
            times, difference = race(network, evidence)
            ratios.append([theirs / times[0] for theirs in times[1:]])
            cells = [name, str(len(network)), str(len(evidence)), *map(milliseconds, times)]
            rows.append([*cells, *(f"{x:.1f}x" for x in ratios[-1]), f"{difference:.0e}"])
    header = ["Network", "Variables", "Observed", "cf.exact", "pgmpy", "pyAgrum"]
    print_table([*header, "Against pgmpy", "Against pyAgrum", "Difference"], rows)
    for other, own in zip(header[-2:], np.transpose(ratios), strict=True):
        print(f"Against {other}: geometric mean {stats.gmean(own):.2f}x, worst {own.min():.2f}x")


if __name__ == "__main__":
    main()
