"""Arrays to pictures, on a figure or in the terminal."""
