"""Sends one saved call again, with a change, and shows the old reply beside the new."""
