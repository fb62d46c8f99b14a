"""Histograms: the choice of edges, the counting workflow, and the density."""
