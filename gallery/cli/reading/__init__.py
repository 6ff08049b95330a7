"""Reads the columns of a data file."""
