"""Scenarios for what exists only in Python. contracts/python_scenarios.jsonc lists them."""
