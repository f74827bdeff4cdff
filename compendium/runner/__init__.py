"""Plans attempts, runs them, grades them and records each exactly once."""
