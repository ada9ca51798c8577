"""The database: sessions, migrations and the log of turns."""
