"""What a turn sent and got, built from its spans. Nothing here reads or prints."""
