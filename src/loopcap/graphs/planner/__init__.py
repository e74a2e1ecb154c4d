"""The plan-execute-verify graph."""
