"""The local models: their files, and the servers that run them."""
