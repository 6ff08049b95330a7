"""Choosing between models by their evidence, or by cross-validation."""
