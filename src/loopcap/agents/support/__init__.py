"""The support agent: order status, tracking and returns, with a hand-off to a person."""
