"""The command line's grammar."""

import argparse
import random
import re
import shlex
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from gallery.cli import factories
from gallery.cli.check_options import add_marking_options
from gallery.cli.reading import options as reading_options

EXIT_STATUS = (
    "Exit status: 0 agree or unchecked, 1 disagree, 2 bad input, 3 inconclusive, 4 a bug of ours."
)

# What the command does with a factory's setting, beyond passing it on.
FURTHER_HELP = {
    "predict": ' Give a file with the same columns, rows such as "age=30,sex=male;age=8,sex=male", '
    "or for one predictor a list such as 5,6.",
    "components": "; several, such as 1,2,3, are ranked first",
}


class Parser(argparse.ArgumentParser):
    """A parser that takes ``-1,2`` and ``-1e9`` for values, and no option for a longer one."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")


class Once(argparse.Action):
    """Stores a value, and refuses a second one, which would silently take the first one's place."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        """Store the value, unless another was given before."""
        if (earlier := getattr(namespace, self.dest)) not in (None, value):
            parser.error(
                f"{option} is given twice. Give it once; several values or columns go together, "
                f"as in {option} {shlex.quote(f'{earlier},{value}')}"
            )
        setattr(namespace, self.dest, value)


def parse(words: list[str]) -> argparse.Namespace:
    """Return the options, with the subcommand's function as `command`."""
    parser = Parser(
        prog="bayes-gallery",
        description="Bayesian lecture models, solved exactly and held against MCMC.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and stop")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, module: str, text: str, **settings: Any) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text, **settings)
        command.set_defaults(command=_lazy(module, f"{name}_command"))
        return command

    add("list", "lessons", "list the lessons and the models")

    run = add("run", "lessons", "run lessons and save their figures")
    run.add_argument("names", nargs="*", metavar="NAME", help="a lesson, such as beta-binomial")
    run.add_argument("--all", action="store_true", help="run every lesson")
    run.add_argument(
        "--out", type=Path, default="figures", metavar="DIR", help="for figures (default: figures)"
    )

    explore = add("explore", "explore", "save a lesson's figure with sliders as a web page")
    explore.add_argument("name", metavar="NAME", help="a lesson, such as beta-binomial")
    explore.add_argument("file", type=Path, metavar="FILE", help="an .html file")

    new = add("new", "new", "write a model and its example data to a file of your own, to edit")
    new.add_argument("name", metavar="NAME", help="a model, such as beta-binomial")
    new.add_argument("file", type=Path, metavar="FILE", help="a new .py or .ipynb file")

    check = add("check", "check", "run your files and check their models", epilog=EXIT_STATUS)
    check.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="a .py or .ipynb file, or a folder"
    )
    check.add_argument(
        "--timeout",
        type=_at_least(1),
        default=600,
        metavar="SECONDS",
        help="stop a file whose own code runs for longer (default: 600)",
    )
    add_marking_options(check)
    _add_analysis(check)

    fit = add("fit", "fit", "fit a model to your data", usage="%(prog)s NAME [FILE] [options]")
    if words[:1] == ["fit"]:
        return _parse_fit(fit, words[1:])
    options, unknown = parser.parse_known_args(words)
    if options.version:
        from importlib.metadata import version

        print(f"bayes-gallery {version('bayes-gallery')}")
        parser.exit()
    if "command" not in options:
        parser.error("name a command: list, run, explore, new, check or fit")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options


def _parse_fit(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Parse the words after ``fit``, whose options depend on the model named first."""
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    if not words or words[0].startswith("-"):
        names = "\n".join(f"  {name}" for name in factories.factories(with_data=True))
        parser.epilog = (
            f"models:\n{names}\n\nbayes-gallery fit NAME --help lists a model's options."
        )
        parser.parse_known_args(words)
        parser.error("name a model first; bayes-gallery fit --help lists them")
    factory = factories.find(words[0], with_data=True)
    parser.prog += f" {factory.name}"
    parser.usage = "%(prog)s [FILE] [options]"
    parser.description, parser.epilog = factory.description, EXIT_STATUS
    parser.set_defaults(factory=factory)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a table as text, .gz or .xlsx; - for standard input",
    )

    data = parser.add_argument_group(
        "data", "Values such as 3 or 1,0,2. With FILE: a column, columns a,b or one number."
    )
    settings = parser.add_argument_group("priors and settings")
    for parameter in factory.parameters:
        # A default in capitals is the name of a table in the factory's file.
        default = "the example's" if str(parameter.default).isupper() else parameter.default
        shown = "" if default in (None, "None") else f" (default: {default})"
        shown += FURTHER_HELP.get(parameter.name, "")
        kind: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction}
            if parameter.is_flag
            else {"metavar": "VALUE", "action": Once if parameter.is_data else "store"}
        )
        (data if parameter.is_data else settings).add_argument(
            parameter.option,
            dest=parameter.option,  # cannot clash with the command's own names
            required=parameter.default is None,
            help=(parameter.help + shown).replace("%", "%%"),
            **kind,
        )

    reading_options.add_arguments(parser)
    _add_analysis(parser)
    options, unknown = parser.parse_known_intermixed_args(words[1:])
    if unknown:
        advice = "Write a list with commas and no spaces: 1,2,3"
        if unknown[0].startswith("--"):
            advice = "This model takes " + ", ".join(each.option for each in factory.parameters)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}. {advice}")
    return options


def _add_analysis(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``fit`` and ``check`` share."""
    group = parser.add_argument_group("method and output")
    group.add_argument(
        "--method", choices=["exact", "mcmc", "both"], default="both", help="(default: both)"
    )
    group.add_argument(
        "--seed",
        type=_at_least(0),
        default=random.SystemRandom().randrange(1_000_000),
        help="for the sampler (default: a new one, which is printed)",
    )
    group.add_argument(
        "--ci-prob",
        type=_probability,
        default=0.89,
        metavar="P",
        help="the probability of the intervals in tables (default: 0.89)",
    )
    group.add_argument(
        "--ci-kind",
        choices=["eti", "hdi"],
        default="eti",
        help="intervals with equal tails, or the shortest (default: eti)",
    )
    group.add_argument("--json", action="store_true", help="print only JSON")
    group.add_argument("--report", type=Path, metavar="OUT.html", help="write a page to hand in")
    group.add_argument("--save", type=Path, metavar="OUT.nc", help="write the draws as NetCDF")


def _at_least(least: int) -> Callable[[str], int]:
    """Return a converter for whole numbers from `least` up to what a seed can hold."""

    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to 2**32 - 1")
        return int(text)

    return convert


def _probability(text: str) -> float:
    if not re.fullmatch(r"0?\.\d+", text) or not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1, as 0.94 does")
    return float(text)


def _lazy(module: str, function: str) -> Callable[[argparse.Namespace], int]:
    """Return a subcommand that imports its module only when it is run."""
    return lambda options: getattr(import_module(f"gallery.cli.{module}"), function)(options)
