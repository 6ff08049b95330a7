"""The fuzzer's command line. It ends with status 1 if any program shows a bug in the library."""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from fuzz import workers
from fuzz.outcomes import FAILURES, Outcome, Result
from fuzz.programs import write
from fuzz.routes import ROUTES, evidence_method
from fuzz.trial import trial

CALLS = {
    "exact": "cf.exact(model).summary()",
    "sample": "cf.sample(model, random_seed={seed})",
    "estimates": "cf.estimates(model)",
    "evidence": "cf.evidence(model, method={method!r}, random_seed={seed})",
    "verdict": "cf.compare(model, random_seed={seed})",
}
REASONS_SHOWN = 8


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the programs, print a script for each failure, and then the counts."""
    options = _parser().parse_args(arguments)
    seeds = options.seeds or range(options.first_seed, options.first_seed + options.count)
    solved_before = _solved_in(options.baseline, options.route) if options.baseline else set()
    results = []
    for result in workers.run(trial, options.route, seeds, options.jobs, options.timeout):
        results.append(result)
        if options.log:
            with options.log.open("a") as log:
                print(json.dumps(asdict(result)), file=log)
        is_lost = result.seed in solved_before and result.outcome == Outcome.REFUSED
        if options.seeds or is_lost or result.outcome in (*FAILURES, Outcome.TIMED_OUT):
            print(script(result, " (right in the baseline)" if is_lost else ""), flush=True)
    print(summary(results))
    if options.baseline:
        lost = [x.seed for x in results if x.seed in solved_before and x.outcome == Outcome.REFUSED]
        print(f"Right in the baseline and refused now: {len(lost)} {lost}")
    return int(any(result.outcome in FAILURES for result in results))


def script(result: Result, remark: str = "") -> str:
    """A script that repeats the trial's call, headed by how the trial ended."""
    call = CALLS[result.route].format(seed=result.seed, method=evidence_method(result.seed))
    return (
        f"# Seed {result.seed}, {result.route}: {result.outcome}{remark}. {result.detail}\n"
        f"import closedform as cf\n{write(result.seed).source}print({call})\n"
    )


def summary(results: Sequence[Result]) -> str:
    """The count of each outcome, with the commonest reasons for refusing and for not judging."""
    seconds = sum(result.seconds for result in results)
    lines = [f"{len(results)} programs, {seconds / len(results):.2f} CPU seconds each"]
    for outcome in Outcome:
        own = [result for result in results if result.outcome == outcome]
        lines.append(f"{outcome:<14}{len(own):>6}{len(own) / len(results):>8.1%}")
        if outcome in (Outcome.REFUSED, Outcome.UNJUDGED):
            reasons = Counter(re.sub(r"'\w+'|\d+", "_", result.detail)[:90] for result in own)
            lines += [f"{count:>20}  {text}" for text, count in reasons.most_common(REASONS_SHOWN)]
    return "\n".join(lines)


def _solved_in(log: Path, route: str) -> set[int]:
    records = [json.loads(line) for line in log.read_text().splitlines()]
    return {x["seed"] for x in records if (x["route"], x["outcome"]) == (route, Outcome.RIGHT)}


def _at_least_one(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("--route", choices=ROUTES, default="exact", help="what to test (default: exact)")
    add("--first-seed", type=int, default=0, help="the first program's seed (default: 0)")
    add("--count", type=_at_least_one, default=200, help="how many programs (default: 200)")
    add("--seeds", type=int, nargs="+", help="run and print just these programs")
    add("--jobs", type=_at_least_one, default=1, help="processes to run at once (default: 1)")
    add("--timeout", type=float, default=180, help="seconds for each program (default: 180)")
    add("--log", type=Path, help="append each result to this file, as a line of JSON")
    add("--baseline", type=Path, help="another release's log: list what it solved and we refuse")
    return parser


if __name__ == "__main__":
    sys.exit(main())
