"""Runs the lessons on the local model, saves their turns, and puts them into the book.

    uv run tools/make_transcripts.py          every run and what-if that is not saved yet
    uv run tools/make_transcripts.py 05 18    these chapters' again
    uv run tools/make_transcripts.py --all    all of them again

A new run has new words, so read the chapter afterwards, and mend what it says about the run.
"""

from argparse import ArgumentParser
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_lessons import console
from agent_lessons.debugger.viewer.describe import described
from agent_lessons.services.models.local_model import ensure_running
from agent_lessons.settings.course import course_settings
from book_runs import RUNS, WHAT_IFS, lesson_of, perform
from transcript_blocks import SAVED, fill_the_book


def record(name: str) -> None:
    with TemporaryDirectory() as folder:
        turns, more = perform(name, Path(folder), os.environ)
    local = ensure_running(course_settings())
    run = {"lesson": lesson_of(name).name, **more, "turns": [described(t, local) for t in turns]}
    text = json.dumps(run, indent=1, ensure_ascii=False)
    (SAVED / f"{name}.json").write_text(f"{text}\n", encoding="utf-8")


def main() -> None:
    parser = ArgumentParser(description="Remakes the book's transcripts from real runs.")
    parser.add_argument("chosen", nargs="*", metavar="NN", help="a chapter, or one run's name")
    parser.add_argument("--all", action="store_true", help="every run, saved or not")
    options = parser.parse_args()
    names = sorted([*RUNS, *WHAT_IFS])
    if unknown := [chosen for chosen in options.chosen if chosen not in names]:
        parser.error(f"there is no run {unknown[0]}. The runs are {', '.join(names)}.")
    if options.chosen:
        names = [name for name in names if {name, name[:2]} & set(options.chosen)]
    elif not options.all:
        names = [name for name in names if not (SAVED / f"{name}.json").exists()]
    with console.named_errors():
        if course_settings().endpoints:
            parser.error("the book's runs are the local model's. Unset OPENAI_* and ANTHROPIC_*.")
        for name in names:
            print(f"Running {name}", flush=True)
            record(name)
    fill_the_book()


if __name__ == "__main__":
    main()
