"""The `lessons` command, as a script that the harness can run."""

from agent_lessons.cli.main import main

if __name__ == "__main__":
    main()
