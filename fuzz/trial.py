"""Runs one program through one route, and says how it ended."""

import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import closedform as cf
from fuzz.density import Rejected, Untrusted
from fuzz.outcomes import Outcome, Result
from fuzz.programs import Program, write
from fuzz.routes import ROUTES, Judge, Wrong
from fuzz.truth import Impossible, Truth

LIBRARY = Path(cf.__file__).parent


def trial(route: str, seed: int) -> Result:
    """Write the program with this seed, and judge the route's answer to it."""
    start = time.process_time()
    outcome, detail = judged(route, write(seed), seed)
    return Result(route, seed, outcome, detail, round(time.process_time() - start, 3))


def judged(route: str, program: Program, seed: int = 0) -> tuple[Outcome, str]:
    """The outcome for a program, and the reason for it."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            model = program.build()
        except (ValueError, TypeError, IndexError, NotImplementedError) as error:
            return Outcome.UNJUDGED, f"PyMC cannot build it: {_first_line(error)}"
        if not model.free_RVs:
            return Outcome.UNJUDGED, "it has no unknowns"
        try:
            judge = ROUTES[route](model, seed)
        except cf.ImpossibleData:
            judge = None
        except Exception as error:
            return _classified(error)
        for warning in warned:
            if warning.category.__name__ == "SamplingWarning":
                return Outcome.REFUSED, f"warned: {_first_line(warning.message)}"
        try:
            return _verdict(route, program, judge)
        except Exception as error:
            return _classified(error)


def _verdict(route: str, program: Program, judge: Judge | None) -> tuple[Outcome, str]:
    """Judge an answer; no judge means that the library called the data impossible."""
    complaint = ""
    # An answer is called wrong only if a much finer grid says so too.
    for thorough in (False, True):
        try:
            with np.errstate(all="ignore"):
                truth = Truth(program, thorough)
                if judge is None:
                    raise Wrong(f"impossible data have log evidence {truth.log_evidence.value:.6g}")
                judge(truth)
            return Outcome.RIGHT, ""
        except Wrong as error:
            complaint = str(error)
        except Untrusted as error:
            return Outcome.UNJUDGED, str(error)
        except Impossible:
            if judge is None:
                return Outcome.RIGHT, "the data are impossible"
            return Outcome.WRONG, "an answer for impossible data"
        except Rejected as error:
            is_deterministic = f'Deterministic("{error.name}"' in program.source
            # The evidence needs no Deterministic, and a sampler needs it only at its own draws.
            if judge is None or (is_deterministic and route in ("evidence", "sample")):
                return Outcome.UNJUDGED, str(error)
            return Outcome.WRONG, f"an answer, where {error}"
    return Outcome.WRONG, complaint


def _classified(error: Exception) -> tuple[Outcome, str]:
    """Tell a refusal from a crash of the library, and both from a crash of brute force."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(LIBRARY)]
    message = f"{type(error).__name__}: {_first_line(error)}"
    if type(error).__name__ == "AuditFailed":
        return Outcome.AUDIT_FAILED, message
    if not own:
        return Outcome.UNJUDGED, f"brute force failed: {message} ({frames[-1].name})"
    is_deliberate = own[-1] is frames[-1] and (own[-1].line or "").startswith("raise ")
    if isinstance(error, cf.NoClosedForm) or (isinstance(error, ValueError) and is_deliberate):
        return Outcome.REFUSED, message
    place = Path(own[-1].filename).relative_to(LIBRARY)
    return Outcome.TRACEBACK, f"{message} ({place}:{own[-1].lineno})"


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0][:240]
