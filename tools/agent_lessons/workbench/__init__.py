"""Tools that work on the records of turns."""
