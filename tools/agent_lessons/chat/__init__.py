"""The chat at the terminal, and the one owner of a turn."""
