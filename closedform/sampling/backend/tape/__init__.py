"""Runs a log density as a list of array instructions, so that no model has to be compiled."""
