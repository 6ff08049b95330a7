"""All marginals of Bayesian networks: `cf.exact` against pgmpy's variable elimination.

    python -m benchmarks.networks [FOLDER of .bif files]

Without a folder it uses random networks of pgmpy's making. Both sides start from a built model.
"""

import sys
from pathlib import Path
from typing import Any

import networkx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader
from scipy import stats

import closedform as cf
from benchmarks.timing import median_seconds, milliseconds, print_table


def as_pymc(network: Any, evidence: dict[str, int]) -> pm.Model:
    with pm.Model() as model:
        for name in networkx.topological_sort(network):
            table = network.get_cpds(name)
            rows = pt.as_tensor(np.moveaxis(table.values, 0, -1))
            parents = tuple(model[parent] for parent in table.variables[1:])
            pm.Categorical(name, rows[parents] if parents else rows, observed=evidence.get(name))
    return model


def likely_evidence(network: Any) -> dict[str, int]:
    """A fifth of the variables, from one draw of the network."""
    rng = np.random.default_rng(0)
    draw = cf.exact(as_pymc(network, {})).draw(1, random_seed=rng)["posterior"]
    names = rng.choice(sorted(network.nodes), max(len(network) // 5, 1), replace=False)
    return {str(name): int(draw[name].item()) for name in names}


def race(network: Any, evidence: dict[str, int]) -> tuple[float, float, float]:
    """Our time, pgmpy's, and the largest difference between the answers."""
    unknown = [name for name in network.nodes if name not in evidence]
    named = {name: network.get_cpds(name).state_names[name][x] for name, x in evidence.items()}

    def ours(model: pm.Model) -> list[np.ndarray]:
        posterior = cf.exact(model)
        return [posterior[name].pmf(np.arange(network.get_cardinality(name))) for name in unknown]

    def theirs(_: object) -> list[np.ndarray]:
        solver = VariableElimination(network)
        return [solver.query([name], named, show_progress=False).values for name in unknown]

    answers = zip(ours(as_pymc(network, evidence)), theirs(None), strict=True)
    difference = max(np.abs(a - b).max() for a, b in answers)
    return (
        median_seconds(lambda: as_pymc(network, evidence), ours, 7),
        median_seconds(lambda: None, theirs, 7),
        difference,
    )


def main() -> None:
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
            ours, theirs, difference = race(network, evidence)
            ratios.append(theirs / ours)
            sizes = [str(len(network)), str(len(evidence))]
            times = [milliseconds(ours), milliseconds(theirs), f"{ratios[-1]:.1f}x"]
            rows.append([name, *sizes, *times, f"{difference:.0e}"])
    print_table(
        ["Network", "Variables", "Observed", "cf.exact", "pgmpy", "Ratio", "Difference"], rows
    )
    print(f"Geometric mean: {stats.gmean(ratios):.1f}x (goal 2x)")


if __name__ == "__main__":
    main()
