"""Tool-using LLM agents whose runs always end and never act twice."""
