"""Solvers for the inner variables: those that are integrated out at each outer point."""
