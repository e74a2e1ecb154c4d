"""The ready agents."""
