"""Finds broken and hackable tasks, with no model."""
