"""Inner blocks: they solve unknowns in closed form, given the outer ones."""
