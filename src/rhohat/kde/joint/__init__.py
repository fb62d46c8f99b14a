"""Kernel density estimates of several variables. `build` is the workflow."""
