"""The records: what a task is, why a row is not one, and what becomes of a task when it is lowered and run."""
