"""Running an agent on cases, and scoring what it does."""
