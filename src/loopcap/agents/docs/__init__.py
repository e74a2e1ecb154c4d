"""The agent that looks things up in documents and calculates."""
