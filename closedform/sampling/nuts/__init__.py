"""Prepares a model's density for NUTS, and chooses where the chains start."""
