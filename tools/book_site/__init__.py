"""Turns the Markdown in docs/ into a site. tools/book.py is the command."""
