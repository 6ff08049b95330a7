"""Compiles a density and runs NUTS on it: all use of Numba and nutpie is here."""
