"""Removes the course's conversations, memories and traces. The same as `lessons reset`."""

import sys

from agent_lessons.cli.main import main

if __name__ == "__main__":
    main(["reset", *sys.argv[1:]])
