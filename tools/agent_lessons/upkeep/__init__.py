"""Commands that look after the course: its list, its services, doctor and reset."""
