"""The record of a turn, and what can be worked out from it. Nothing here reads or prints."""
