"""Checks on the form of a text, for instruction constraints."""
