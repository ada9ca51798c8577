"""The `lessons` command: one module or folder for each thing that it does."""
