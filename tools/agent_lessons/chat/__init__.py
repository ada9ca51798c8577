"""Runs one turn and emits its events. Nothing here prints or reads the keyboard."""
