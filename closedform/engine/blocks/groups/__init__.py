"""Integrates one or two continuous unknowns for each group, numerically."""
