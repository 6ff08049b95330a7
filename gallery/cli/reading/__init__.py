"""Reads a data file by one rule: no row is dropped and no value changed on a guess.

Where two readings are plausible, reading stops with a message that names the option for each.
`sheets` splits a file into cells, `header` finds the table in them, `cells` converts a column,
`totals` finds rows that sum up the others, and `table` puts these together.
"""
