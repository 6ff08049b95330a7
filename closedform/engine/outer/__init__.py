"""Outer rules: they sum or integrate over the unknowns that have no closed form."""
