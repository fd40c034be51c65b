"""Recognises what the regions and windows of StableHLO ops mean, for fusion and lowering alike."""
