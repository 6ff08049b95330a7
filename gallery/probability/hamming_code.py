"""
Decoding a Hamming code
=======================

Four bits are sent with three parity bits, down a wire that flips one bit in ten. The word 1100101
arrives. What was the message?
"""

# %%
# Decoding is inference
# ---------------------
# The (7, 4) Hamming code sends the message :math:`s` as the codeword :math:`t = sG \bmod 2`. With
# flips of probability :math:`f`, a codeword that differs from the received word :math:`r` in
# :math:`d` places has
#
# .. math:: P(s \mid r) \propto f^d (1 - f)^{7 - d}
#
# So the most probable message is the one with the nearest codeword. Any two codewords differ in at
# least three places, which is why one flip can always be mended (MacKay 2003, section 1.2).

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from IPython.display import display

import closedform as cf
from closedform.figures import panels
from closedform.plots import POSTERIOR

generator = np.array(
    [
        [1, 0, 0, 0, 1, 0, 1],
        [0, 1, 0, 0, 1, 1, 0],
        [0, 0, 1, 0, 1, 1, 1],
        [0, 0, 0, 1, 0, 1, 1],
    ]
)


def hamming_code(received: list[int] | None, flip: float) -> pm.Model:
    """Model a message, its codeword, and the bits that arrive."""
    with pm.Model() as model:
        bits = pm.Bernoulli("bits", 0.5, shape=len(generator))
        codeword = pm.Deterministic("codeword", pm.math.dot(bits, generator) % 2)
        pm.Bernoulli("received", pm.math.switch(codeword, 1 - flip, flip), observed=received)
    return model


received, flip = [1, 1, 0, 0, 1, 0, 1], 0.1
model = hamming_code(received, flip)
post = cf.exact(model)
messages = ["".join(bits) for bits in product("01", repeat=4)]
chances = post.joint("bits").to_numpy().ravel()
print(f"The best guess is {messages[chances.argmax()]}, with probability {chances.max():.3f}")
display(post.summary("bits")[["mean"]].round(3))

# %%
# What the code buys
# ------------------
# The decoder blames the second bit. Unlike a table of syndromes, the posterior also says how sure
# it is: three other messages would need only two flips.
#
# Every word that can arrive is a codeword or one flip from one. So the best guess is wrong just
# when two or more of the seven bits flip. That is far rarer than an error in four bare bits, but
# only on a good wire.

carried = cf.mutual_information(hamming_code(None, flip), "bits", "received")
print(f"On average, {carried:.2f} of the message's 4 bits get through")

left, right = panels(2)
left.bar(messages, chances, color=POSTERIOR)
left.tick_params(axis="x", rotation=90)
left.set(title="The posterior", xlabel="message", ylabel="probability")
f = np.geomspace(0.003, 0.5, 60)
right.loglog(f, 1 - (1 - f) ** 7 - 7 * f * (1 - f) ** 6, label="Hamming code")
right.loglog(f, 1 - (1 - f) ** 4, label="no code")
right.set(title="How often a message is wrong", xlabel="probability of a flip")
right.legend()
plt.show()

# %%
# Things to try
# -------------
# - Flip two bits of the codeword 1000101, and decode it. Is the decoder any less sure?
# - Set ``flip = 0.3``. Does the best guess change? And at ``flip = 0.9``?
# - Send each of two bits three times: ``generator = np.repeat(np.eye(2, dtype=int), 3, axis=1)``.
#   How many bits get through for each bit sent, beside the Hamming code?
