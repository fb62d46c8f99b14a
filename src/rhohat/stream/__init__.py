"""Summaries that are kept up to date as rows arrive. `stream.py` is the way in."""
