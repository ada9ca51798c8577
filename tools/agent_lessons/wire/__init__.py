"""Sits below every SDK, at the HTTP client: records each call, and mends providers' quirks."""
