"""The arguments of each command. It imports its work only when it runs, so --help is quick."""
