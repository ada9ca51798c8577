"""Lesson 21's tasks. These files read and edit Python, and never run any."""
