"""The exact solvers: outer variables are summed over, inner ones are solved in closed form."""
