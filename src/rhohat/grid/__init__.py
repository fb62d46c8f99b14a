"""Cells with volumes, and the remapping between them that conserves mass."""
