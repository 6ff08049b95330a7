"""Finds a mixture's components, and gives them the same labels in every draw."""
