"""Declaring, guarding and running tools."""
