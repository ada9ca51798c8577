"""What works across lessons: the catalog, compare, reset, doctor, exercises and the CLI."""
