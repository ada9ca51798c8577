"""The same turns through two lessons, side by side. The same as `lessons compare`."""

import sys

from agent_lessons.cli.main import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
