"""Writes out a `scan` with a known number of steps, one step after another."""

from collections.abc import Callable
from typing import Any

from pytensor.scan.op import Scan

from closedform.sampling.backend.program import stabilise
from closedform.sampling.backend.tape.assembler import NeedsCompiler, is_cells
from closedform.sampling.backend.tape.recorder import Recorder

# Writing out more operations than this takes longer than compiling the loop.
MAX_OPERATIONS = 50_000


def unrolled(tape: Recorder, op: Scan, inputs: list[Any], lower: Callable[..., Any]) -> list[Any]:
    """Return the loop's outputs; `lower` writes the instructions for one step's graph."""
    info, body = op.info, op.fgraph.unfreeze()
    if info.as_while or info.n_mit_mot or info.n_untraced_sit_sot or is_cells(inputs[0]):
        raise NeedsCompiler
    count, lags = inputs[0].item(), info.mit_sot_in_slices + info.sit_sot_in_slices
    if not 0 < count * len(body.apply_nodes) <= MAX_OPERATIONS:
        raise NeedsCompiler
    # An output that feeds back starts with its initial values, and has room for all the steps.
    rooms = op.outer_mitsot(inputs) + op.outer_sitsot(inputs)
    histories = [list(x[0, : -min(own), None]) for x, own in zip(rooms, lags, strict=True)]
    histories += [[] for _ in range(info.n_nit_sot)]
    outputs = stabilise(body.outputs)
    for step in range(count):
        values = [sequence[:, step] for sequence in op.outer_seqs(inputs)]
        values += [x[lag] for x, own in zip(histories, lags, strict=False) for lag in own]
        values += op.outer_non_seqs(inputs)
        results = lower(tape, outputs, dict(zip(body.inputs, values, strict=True)))
        for history, result in zip(histories, results, strict=True):
            history.append(result)
    lengths = [x.shape[1] for x in rooms] + [x.item() for x in op.outer_nitsot(inputs)]
    if lengths != list(map(len, histories)):
        raise NeedsCompiler
    return [tape.stack(history, axis=1) for history in histories]
