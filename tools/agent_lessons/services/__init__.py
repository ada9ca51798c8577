"""What runs in the background: Phoenix, and the local model with its files."""
