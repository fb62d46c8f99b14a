"""Kernel density estimates. `build` is the workflow; start reading there."""
