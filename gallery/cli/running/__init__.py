"""Runs a user's script or notebook, and finds its models and claims."""
