"""A user's own LangGraph app, run unchanged under the same guards as the loop."""
