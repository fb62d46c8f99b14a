"""Compiles loops and runs passes. The only package that knows where the work happens."""
