"""
A hidden Markov model
=====================

A casino now and then swaps its fair die for one that shows six half of the time (Durbin, Eddy,
Krogh and Mitchison 1998). You see only the rolls. When was it cheating?
"""

# %%
# A chain of states
# -----------------
# Which die is in use depends only on the one before, and a roll only on its die:
#
# .. math:: P(s, y) = P(s_0) \prod_t P(s_t \mid s_{t-1}) \prod_t P(y_t \mid s_t)
#
# Forty rolls have :math:`2^{40}` explanations. But the sum over them can be taken one state at a
# time, which is the forward-backward algorithm, and ``cf.exact`` finds that order by itself. The
# rolls here are made up.

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import closedform as cf
from closedform.figures import panels, pooled
from closedform.plots import LIKELIHOOD, POSTERIOR
from models.hidden_markov import ROLLS

seen = [int(roll) - 1 for roll in ROLLS]
start = [0.5, 0.5]
transition = np.array([[0.95, 0.05], [0.1, 0.9]])
emission = np.array([[1 / 6] * 6, [0.1] * 5 + [0.5]])

with pm.Model() as model:
    moves, symbols = pt.as_tensor(transition), pt.as_tensor(emission)
    chain = [pm.Categorical("state_0", start)]
    for step in range(1, len(seen)):
        chain.append(pm.Categorical(f"state_{step}", moves[chain[-1]]))
    for step, symbol in enumerate(seen):
        if symbol is not None:  # None stands for a roll that nobody saw
            pm.Categorical(f"seen_{step}", symbols[chain[step]], observed=symbol)
    pm.Deterministic("state", pt.stack(chain))

post = cf.exact(model)
loaded = post["state"].mean()
print("Rolls: ", ROLLS)
print("Loaded:", "".join(np.where(loaded > 0.5, "L", ".")))

# %%
# What the neighbours add
# -----------------------
# One six says little: it is three times as likely from the loaded die. A run of them says much,
# and also casts doubt on the other rolls inside the run. Each draw from the posterior is a whole
# story, and the stories agree about the middle of the run but not about its ends.

alone = emission[1, seen] / emission[:, seen].sum(axis=0)
bits = (post.log_evidence - len(seen) * np.log(1 / 6)) / np.log(2)
print(f"This model describes the rolls in {bits:.1f} fewer bits than a fair die does")

top, bottom = panels(1, 2, sharex=True, figsize=(8, 5))
top.plot(loaded, "o-", color=POSTERIOR, markersize=4, label="given all the rolls")
top.plot(alone, ".", color=LIKELIHOOD, label="given this roll alone")
top.set(title="The probability of the loaded die", ylim=(0, 1))
top.legend(loc="upper left")
stories = pooled(post.draw(20, random_seed=1), "state")
bottom.imshow(stories, cmap="Blues", vmax=1.4, aspect="auto")
bottom.set_xticks(range(len(seen)), list(ROLLS))
bottom.set(title="20 draws, with the loaded die in blue", xlabel="roll", yticks=[])
plt.show()

# %%
# Things to try
# -------------
# - Set every entry of ``transition`` to 0.5. Which curve do you get, and why?
# - Cut ``seen`` off after the 20th roll. The last state's posterior is then *filtered*: it knows
#   only the past. How does it differ from the one above?
# - Learn how long a die stays. In the model, write ``stay = pm.Beta("stay", 8, 1)`` and
#   ``moves = pt.stack([[stay, 1 - stay], [1 - stay, stay]])``.
