"""The distribution of one variable: a mixture of named laws, a table, or independent draws."""
