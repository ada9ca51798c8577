"""The request viewer: one script and one style sheet, for `--html` and for the book."""
