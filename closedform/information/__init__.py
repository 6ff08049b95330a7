"""The quantities of information theory, in bits, worked out from the exact posterior."""
