"""What a lesson's behaviour depends on. It imports nothing else of ours, and leaves with you."""
