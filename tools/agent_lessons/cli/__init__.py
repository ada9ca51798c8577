"""The `lessons` command: its arguments, and nothing else."""
