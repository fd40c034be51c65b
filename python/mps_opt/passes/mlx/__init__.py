"""Passes on MLX calls."""
