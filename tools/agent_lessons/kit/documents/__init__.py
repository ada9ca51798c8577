"""A folder of documents as passages: reading, cutting, and the cache of their vectors."""
