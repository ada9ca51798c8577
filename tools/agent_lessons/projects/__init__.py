"""Writes the course, or one lesson of it, into a folder of the learner's own."""
