"""Integrates functions of a few continuous unknowns, such as a difference, a ratio or an event."""
