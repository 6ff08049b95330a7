"""One factory a file: ``from models.beta_binomial import beta_binomial``.

A factory returns a ``pm.Model``. Its positional parameters are data, and its keyword-only ones are
priors and settings. With no data it gives its lesson's example.
"""
