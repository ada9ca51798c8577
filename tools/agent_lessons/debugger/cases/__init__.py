"""Conversations kept as test cases, and run again."""
