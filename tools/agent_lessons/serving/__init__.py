"""What lesson 22 leaves to the course: its key, its port, its page, and a turn for each run."""
