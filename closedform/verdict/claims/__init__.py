"""The verdict on a claim: a student's own answer, held against the posterior."""
