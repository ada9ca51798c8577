"""What lessons use as content: the calculator, the chat template, and their own docstrings."""
