"""Whatever a user hands over becomes chunks of floats, here and nowhere else."""
