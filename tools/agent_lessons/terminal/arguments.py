"""A lesson's command line."""

import argparse
from collections.abc import Mapping
from pathlib import Path
import sys

from agent_lessons.docstring import ORIGINALS, read_docstring


def parse_arguments(path: Path, stores: bool, flags: Mapping[str, str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"uv run {path.name}",
        description=read_docstring(path),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if (chapter := ORIGINALS / "docs" / "course" / f"{path.stem}.md").is_file():
        parser.epilog = f"Its chapter: {chapter}"
    parser.set_defaults(user=None, flags=[])
    for flag, meaning in flags.items():
        name, _, value = flag.partition(" ")
        if value:
            parser.add_argument(name, dest=name, metavar=value, help=meaning)
        else:
            parser.add_argument(flag, dest="flags", action="append_const", const=flag, help=meaning)
    if stores:
        parser.add_argument("--user", metavar="NAME", help="whose data; a label, not a login")
        which = parser.add_mutually_exclusive_group()
        which.add_argument("--session", metavar="NAME", help="open or create this session")
        which.add_argument(
            "--continue", dest="latest", action="store_true", help="open your latest session"
        )
    if Path(sys.argv[0]).resolve() == path.resolve():
        return parser.parse_args()
    return parser.parse_known_args()[0]  # the rest belong to what runs the lesson, such as pytest
