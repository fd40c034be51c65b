"""Passes on StableHLO and mps ops."""
