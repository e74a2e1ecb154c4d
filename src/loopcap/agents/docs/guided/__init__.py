"""Answering with a small model: it reads an excerpt and writes one call, which code checks."""
