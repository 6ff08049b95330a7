"""Writes random PyMC programs and holds the library's answers against brute force.

Run `python -m fuzz --help`. Only the library's public names are used, so that any release of it can
be tested.
"""
