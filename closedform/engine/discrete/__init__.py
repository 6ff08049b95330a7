"""Discrete unknowns: the values that they can take, and summing them out."""
