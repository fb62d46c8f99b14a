"""Bayesian histograms: the posterior mean over many binnings. `build` is the workflow."""
