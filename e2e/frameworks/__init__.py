"""Runs the examples as a user would, with and without the gate. scripts/frameworks is the way in."""
