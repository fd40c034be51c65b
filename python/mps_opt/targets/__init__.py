"""What each MLX backend can do, and at what cost."""
