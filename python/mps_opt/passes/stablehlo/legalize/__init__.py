"""Passes that leave only what the lowering takes."""
