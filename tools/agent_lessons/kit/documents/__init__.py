"""What lesson 17 leaves to the course: reading a folder, and keeping its vectors."""
