"""The LangGraph graphs and the nodes that they share."""
