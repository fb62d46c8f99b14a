"""One density for each group of rows, made so that they can be compared."""
