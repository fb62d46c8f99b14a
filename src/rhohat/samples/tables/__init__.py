"""Table files, as people save them, to columns. `reading.py` is the way in."""
