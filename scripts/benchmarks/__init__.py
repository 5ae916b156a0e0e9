"""Measurements of the release binary, on loopback."""
