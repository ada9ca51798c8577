"""For code that is not a lesson: `lessons new`, `lessons watch` and `lessons env`."""
