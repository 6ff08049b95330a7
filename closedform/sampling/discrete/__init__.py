"""Sums discrete variables out of a density, and draws them again afterwards."""
