"""Reads a PyMC model into a small description, and interprets its expressions with NumPy."""
