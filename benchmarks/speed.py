"""Measures each kind of waiting as a ratio within one run. Use an idle Linux or macOS machine."""

import argparse
from pathlib import Path

from agent_lessons import console
from agent_lessons.settings import load_settings
from first_word import against_previous, first_words
import local_speed
import overhead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = "replies starts long release previous native first memory cache phoenix"
    parser.add_argument("parts", nargs="*", help=names)
    parser.add_argument("--released", type=Path, metavar="DIR", help="an earlier release's clone")
    parser.add_argument("--previous", type=Path, metavar="DIR", help="the last release's clone")
    parser.add_argument("--native", type=Path, metavar="FILE", help="a llama-server for this CPU")
    parser.add_argument("--postgres", default="", metavar="URL", help="a database to write to")
    options = parser.parse_args()
    with console.named_errors():
        settings = load_settings()
        parts = {
            "replies": overhead.replies(),
            "starts": overhead.starts(),
            "long": overhead.long_chats(options.postgres),
            "release": local_speed.against_release(settings, options.released),
            "previous": against_previous(settings, options.previous),
            "native": local_speed.against_native(settings, options.native),
            "first": first_words(settings),
            "memory": local_speed.against_memory(settings),
            "cache": local_speed.prompt_cache(settings),
            "phoenix": local_speed.beside_phoenix(settings),
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"there is no part named {unknown.pop()}")
        print("| What | Measured |\n|---|---|")
        for part in options.parts or parts:
            for row in parts[part]:
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
