"""Hands tasks to trainers. The modules `verl`, `verl_loop`, `trl`, `skyrl`, `skyrl_env` and `verifiers` are public."""
