"""How well lesson 17 retrieves, and how fast. For lesson 30's searches, use its --score.

uv run benchmarks/retrieval.py manual NAME FOLDER       with the questions in manuals/NAME.toml
uv run benchmarks/retrieval.py wait NAME FOLDER         the first word, in lesson 30 against 17
uv run benchmarks/retrieval.py squad FILE [--tuning]    any SQuAD-format file; every other article
uv run benchmarks/retrieval.py speed                    1,000 files; use an idle machine
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
import importlib.util
import json
import os
from pathlib import Path
import random
from statistics import mean, median
import subprocess
from subprocess import PIPE
import sys
from tempfile import TemporaryDirectory
import time
from typing import Any
from unittest.mock import patch

from agent_lessons import DATA, catalog
from agent_lessons.console import named_errors
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.documents import embedder
from agent_lessons.kit.documents.folder import Documents
from agent_lessons.kit.documents.scoring import Questions, read_questions, report
from agent_lessons.services.models.local_model import connect_embedder
from agent_lessons.settings import load_settings
import numpy as np

LESSON = catalog.original("17").path
NOTES = DATA / "notes"
MANUALS = Path(__file__).with_name("manuals")


def indexed(folder: Path) -> tuple[Any, Any]:
    """The lesson's own code, and its index of the folder."""
    spec = importlib.util.spec_from_file_location("lesson", LESSON)
    assert spec and spec.loader
    spec.loader.exec_module(lesson := importlib.util.module_from_spec(spec))
    settings = load_settings()

    def server() -> dict[str, str]:
        return connect_embedder(settings).as_settings()

    def tell(label: str, text: str) -> None:
        print(f"{label}: {text}", file=sys.stderr)

    index = lesson.Index(Documents(folder, server, settings.home / "files" / "indexes", tell))
    index.refresh()
    return lesson, index


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The index of a temporary folder is of no use afterwards."""
    indexes = load_settings().home / "files" / "indexes"
    before = set(indexes.glob("*"))
    with TemporaryDirectory() as folder:
        yield Path(folder)
    for file in set(indexes.glob("*")) - before:
        file.unlink()


def score(folder: Path, questions: Questions) -> None:
    """Each search may fill lesson 17's room. Only its own can find nothing good enough."""
    lesson, index = indexed(folder)

    def filling(ranked: list[str]) -> list[str]:
        return list(lesson.choose([(passage, 1) for passage in ranked]))

    searches = {
        "keywords": lambda query: filling(index.by_keywords(query)),
        "vectors": lambda query: filling(index.by_vectors(query)),
        "lesson 17": lambda query: list(lesson.choose(index.search(query))),
    }
    print(f"{len(index.passages):,} passages")
    print(*report(questions, searches, index.passages), sep="\n")


def squad(file: Path, tuning: bool) -> None:
    """All are indexed. The even articles' questions are for tuning, and the others to publish."""
    articles = json.loads(file.read_bytes())["data"]
    asked = [qa for a in articles[not tuning :: 2] for p in a["paragraphs"] for qa in p["qas"]]
    with scratch_folder() as folder:
        for number, article in enumerate(articles):
            text = "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"])
            (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        answered = (qa for qa in asked if qa["answers"])
        score(folder, {qa["question"]: [a["text"] for a in qa["answers"]] for qa in answered})


def first_word(number: str, folder: Path, question: str) -> float:
    """Seconds from Enter, in a new process, so that lesson 17 has no history to rewrite with."""
    command = [sys.executable, str(catalog.original(number).path), "--docs", str(folder)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as lesson:
        assert lesson.stdin and lesson.stdout and lesson.stderr
        lesson.stdin.write(b"/help\n")
        next(line for line in lesson.stderr if b"/why" in line)  # so it has started
        began = time.perf_counter()
        lesson.stdin.write(f"{question}\n".encode())
        assert lesson.stdout.read(1), f"Lesson {number} did not answer."
        seconds = time.perf_counter() - began
        lesson.kill()
    return seconds


def wait(folder: Path, questions: Questions) -> None:
    asked = list(questions)[:3]
    new, old = (mean(first_word(n, folder, question) for question in asked) for n in ("30", "17"))
    print(f"To the first word, lesson 30 against 17: {new / old:.2f}x ({new:.1f} s, {old:.1f} s)")


def speed() -> None:
    """The filler's vectors are random, which saves minutes and does not change the times."""
    words = " ".join(path.read_text("utf-8") for path in NOTES.iterdir()).replace("#", "").split()
    chance, embed = random.Random(0), embedder.embed

    def write(file: Path) -> None:
        paragraphs = (" ".join(chance.choices(words, k=70)) for _ in range(10))
        file.write_text("\n\n".join(paragraphs), encoding="utf-8")

    def filler(server: embedder.Server, texts: list[str]) -> Any:
        """A lesson checks one sample's vector against the model, so that one is real."""
        return _random_vectors(len(texts)) if ".txt\n" in texts[0] else embed(server, texts)

    with scratch_folder() as folder, Server() as collector:
        for number in range(1000):
            write(folder / f"{number}.txt")
        with patch.object(embedder, "embed", filler):
            index = indexed(folder)[1]
        environment = os.environ | {"PHOENIX_COLLECTOR_ENDPOINT": collector.url}

        def opening(*flags: str) -> float:
            began, command = time.perf_counter(), [sys.executable, str(LESSON), *flags]
            subprocess.run(command, env=environment, input=b"", capture_output=True, check=True)
            return time.perf_counter() - began

        times = []
        for _ in range(3):
            small, unchanged = opening(), opening("--docs", str(folder))
            write(folder / "500.txt")
            times.append((small, unchanged, opening("--docs", str(folder))))
        with DrivenLesson(LESSON, environment) as lesson:
            turn = lesson.say(question := "When is the last boat back from the island?").seconds
        index.refresh()
        began = time.perf_counter()
        index.refresh()
        index.search(question)
        search = time.perf_counter() - began
    small, unchanged, changed = map(median, zip(*times, strict=True))
    print(f"1,000 files and {len(index.passages):,} passages, against the notes")
    print(f"  A search against a turn: {search / turn:.3f}x ({search:.2f} s against {turn:.1f})")
    print(f"  Opening, unchanged: {unchanged / small:.2f}x ({unchanged:.1f} s against {small:.1f})")
    print(f"  Opening, with one file changed: {changed / small:.2f}x ({changed:.1f} s)")


def _random_vectors(rows: int) -> Any:
    return np.random.default_rng().normal(size=(rows, 384)).astype(np.float32) / 384**0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(dest="part", required=True)
    for name in ("manual", "wait"):
        part = parts.add_parser(name)
        part.add_argument("name", choices=sorted(file.stem for file in MANUALS.glob("*.toml")))
        part.add_argument("folder", type=Path)
    part = parts.add_parser("squad")
    part.add_argument("file", type=Path)
    part.add_argument("--tuning", action="store_true")
    parts.add_parser("speed")
    options = parser.parse_args()
    with named_errors():
        if options.part in ("manual", "wait"):
            measure = score if options.part == "manual" else wait
            measure(options.folder, read_questions(MANUALS / f"{options.name}.toml"))
        elif options.part == "squad":
            squad(options.file, options.tuning)
        else:
            speed()
