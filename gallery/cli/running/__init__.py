"""Runs a user's script or notebook in a process of its own, and finds its models and claims."""
