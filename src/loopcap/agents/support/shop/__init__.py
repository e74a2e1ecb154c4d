"""The shop behind the support agent. Nothing here needs a model."""
