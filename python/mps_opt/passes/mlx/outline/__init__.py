"""Passes on MLX-call IR that decide the shape of the emitted program."""
