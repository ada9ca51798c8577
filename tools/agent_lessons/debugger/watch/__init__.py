"""`lessons watch`: the record and the traces, for a script that knows nothing of the course."""
