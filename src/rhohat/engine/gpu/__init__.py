"""The passes on an NVIDIA GPU, in `cupyx.jit`. `device.py` is the way in."""
