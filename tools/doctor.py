"""Checks what a lesson needs, and prints each fix. The same as `lessons doctor`."""

import sys

from agent_lessons.cli.main import main

if __name__ == "__main__":
    main(["doctor", *sys.argv[1:]])
