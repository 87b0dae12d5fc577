"""Carries the outrider program and its libraries. There is no Python interface."""
