"""A class's answers to one assignment: a flat prior, and 3 heads in 10 flips."""

from pathlib import Path

import nbformat

HEAD = "import arviz as az, numpy as np, pymc as pm\nfrom scipy import stats\n"
RIGHT = "claim = {'p': stats.beta(4, 8)}\n"


def coin(prior="pm.Beta('p', 1, 1)", data="pm.Binomial('heads', 10, p, observed=3)"):
    return f"{HEAD}with pm.Model() as model:\n    p = {prior}\n    {data}\n"


def as_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells))


FLIPS = "pm.Bernoulli('flips', p, observed=[1, 0, 0, 1, 0, 0, 0, 1, 0, 0])"
FROM_HELPER = "from helper import HEADS\n" + coin(data="pm.Binomial('k', 10, p, observed=HEADS)")
# File: (its text, the verdict, what differs, words of the feedback).
CLASS = {
    "same.py": (coin() + RIGHT, "agree", "", "has the solution's posterior"),
    "respelled.py": (
        coin("pm.Uniform('bias', 0, 1)", f"{FLIPS}; pm.Deterministic('odds', p / (1 - p))")
        + "claims = stats.beta(4, 8)",
        *("agree", "", "bias"),
    ),
    "in_function.py": (coin() + f"def main():\n    {RIGHT}main()", "agree", "", ""),
    "stale_plot.ipynb": (
        as_notebook("%matplotlib inline", coin(), "display(p)\naz.plot_posterior(0)", RIGHT),
        *("agree", "", "cell 3, line 2: az.plot_posterior(0)"),
    ),
    "float32.py": (
        "import pytensor\npytensor.config.floatX = 'float32'\n" + coin() + RIGHT,
        *("agree", "", ""),
    ),
    "ann/hw.py": (FROM_HELPER + RIGHT, "agree", "", ""),
    "bob/hw.py": (FROM_HELPER + "claim = stats.beta(8, 4)", "disagree", "data", "observed: 7"),
    "own_prior.py": (
        coin("pm.Beta('p', 2, 2)") + "claim = {'p': stats.beta(5, 9)}",
        *("disagree", "prior", "you have p ~ Beta(2, 2); the solution has p ~ Beta(1, 1)"),
    ),
    "swapped.py": (coin() + "claim = stats.beta(8, 4)", "disagree", "algebra", "swapped"),
    "silent.py": (coin(), "disagree", "no answer", "No answer is given for p."),
    "mean_only.py": (coin() + "claim = {'p': 0.333}", "disagree", "no answer", "distribution of p"),
    "template.py": (
        coin("pm.Beta('p', 2, 2)", "pm.Binomial('heads', 10, p, observed=0)") + "claim = None",
        *("disagree", "prior, data, no answer", ""),
    ),
    "no_data.py": (coin("pm.Beta('p', 4, 8)", "") + RIGHT, "disagree", "data", "observes nothing"),
    "fraction.py": (
        coin(data="pm.Binomial('heads', 10, p, observed=3.5)") + RIGHT,
        *("error", "", "line 5"),
    ),
    "exits.py": ("import os\nos._exit(0)", "error", "", "Python was ended"),
    "endless.py": (
        "while True:\n    try: int(input())\n    except: pass",
        *("error", "", "still running"),
    ),
    "empty.py": ("", "error", "", "makes no PyMC model"),
}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def write_class(folder):
    for name, (text, *_) in CLASS.items():
        write(f"{folder}/{name}", text)
    write(f"{folder}/ann/helper.py", "HEADS = 3")
    write(f"{folder}/bob/helper.py", "HEADS = 7")
