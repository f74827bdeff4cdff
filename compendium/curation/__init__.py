"""Proves and shapes datasets: audit, duplicates, tags, difficulty, mix and compose."""
