"""The worked steps of a solution, as text and as typeset maths."""
