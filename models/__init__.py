"""One factory a file: ``from models.beta_binomial import beta_binomial``.

A factory returns a ``pm.Model``. Its positional parameters are data, and its keyword-only ones are
priors and settings. With no data it gives its lesson's example.

Each file starts with the model alone, as the blackboard would have it. Then comes ``example``,
which gives it plain numbers, and which ``bayes-gallery new`` writes out. Last is the factory,
which checks the input and fills in what was left out.
"""
