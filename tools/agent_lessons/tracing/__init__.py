"""The tracer provider, and the delivery of its spans."""
