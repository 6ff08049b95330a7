"""The outer rule for many scalars: importance sampling on scrambled Sobol points."""
