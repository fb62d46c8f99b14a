"""A manifest with named arrays, to and from files."""
