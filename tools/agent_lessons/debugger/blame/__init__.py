"""Finds what in a request caused its reply, by leaving out one part after another."""
