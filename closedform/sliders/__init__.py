"""`cf.explore`: a figure of prior, likelihood and posterior, with sliders."""
