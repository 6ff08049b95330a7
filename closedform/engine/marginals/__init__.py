"""The distribution of one variable, in each of the forms that the solvers give it."""
