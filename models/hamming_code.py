"""Decoding as inference: which message was sent down a noisy wire?"""

from functools import partial

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

import closedform as cf
from closedform import checks
from models.columns import Outcomes

# The (7, 4) Hamming code sends four bits and then three parities of them (MacKay, Information
# Theory, Inference, and Learning Algorithms, section 1.2). A row is what one bit contributes.
GENERATOR = (
    (1, 0, 0, 0, 1, 0, 1),
    (0, 1, 0, 0, 1, 1, 0),
    (0, 0, 1, 0, 1, 1, 1),
    (0, 0, 0, 1, 0, 1, 1),
)
# Every possible message is listed. This allows for the (15, 11) Hamming code.
MAX_BITS = 11


def build_model(received: ArrayLike | None, generator: np.ndarray, flip: float) -> pm.Model:
    """Return the model of a message, its codeword, and the bits that arrive."""
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=len(generator))
        codeword = pm.Deterministic("codeword", pm.math.dot(bits, generator) % 2)
        pm.Bernoulli("received", pm.math.switch(codeword, 1 - flip, flip), observed=received)
    return model


def example() -> pm.Model:
    """Return the model of the lesson's example, from plain numbers."""
    # The data: the bits that arrived
    received = [1, 1, 0, 0, 1, 0, 1]

    # The code, and the probability that the wire flips a bit
    generator, flip = np.array(GENERATOR), 0.1
    return build_model(received, generator, flip)


def hamming_code(
    received: Outcomes | None = None, *, flip: float = 0.1, generator: ArrayLike | None = None
) -> pm.Model:
    """A Hamming code: codeword = bits @ generator mod 2, and each bit may flip on the way.

    All messages are equally likely beforehand. The mean of `bits` is the probability that each bit
    of the message is 1, and that of `message` the probability of each whole message. With no
    data: 1100101 was received.

    Parameters
    ----------
    received : str or array_like
        The bits that arrived, such as 1100101.
    flip : float
        The probability that the channel flips a bit.
    generator : array_like, optional
        The code: a table of 0 and 1 with a row for each bit of the message, and a column for each
        bit sent. By default MacKay's (7, 4) Hamming code, which sends the message s first and then
        s1+s2+s3, s2+s3+s4 and s1+s3+s4.

    Returns
    -------
    pm.Model
        With `bits`, `codeword`, and `message`, which is 1 for the one that was sent.
    """
    generator = np.atleast_2d(
        checks.counts("generator", GENERATOR if generator is None else generator, ndim=2)
    )
    checks.require("generator", generator, generator <= 1, "must be 0 or 1")
    size, length = generator.shape
    checks.sized("generator", size, "rows", least=1, most=MAX_BITS)
    received = checks.outcomes("received", "1100101" if received is None else received)
    checks.one_each("received", received, length, "bit of a codeword")
    flip = float(checks.probabilities("flip", flip, ndim=0))

    model = build_model(received, generator.astype(int), flip)
    model.add_coord("word", [f"{number:0{size}b}" for number in range(2**size)])
    number = pm.math.dot(model["bits"], 2 ** np.arange(size)[::-1])
    pm.Deterministic("message", pm.math.eq(number, np.arange(2**size)), model=model, dims="word")
    model.auxiliary = ["codeword"]
    model.conclusions = partial(_best_guess, model)
    return model


def _best_guess(model: pm.Model) -> list[str]:
    """Name the most probable message, or say how many are tied."""
    chances = cf.exact(model)["message"].mean()
    first, *others = np.array(model.coords["word"])[np.isclose(chances, chances.max(), atol=0)]
    tie = f" It is tied with {len(others)} more." * bool(others)
    return [f"The most probable message is {first}, with probability {chances.max():.3g}.{tie}"]
