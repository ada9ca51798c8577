"""How well lesson 17 retrieves, and how fast.

uv run benchmarks/retrieval.py manual NAME FOLDER       a set of questions in manuals.toml
uv run benchmarks/retrieval.py squad FILE [--tuning]    any SQuAD-format file; every other article
uv run benchmarks/retrieval.py paraphrases              questions on the notes, in other words
uv run benchmarks/retrieval.py speed                    1,000 files; use an idle machine
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
import importlib.util
import json
import os
from pathlib import Path
import random
import re
from statistics import median
import subprocess
import sys
from tempfile import TemporaryDirectory
import time
import tomllib
from typing import Any
from unittest.mock import patch

from agent_lessons import DATA, catalog
from agent_lessons.console import named_errors
from agent_lessons.debugger.child import DrivenLesson
from agent_lessons.exercises.scripted import Server
from agent_lessons.kit.documents import embedder
from agent_lessons.kit.documents.folder import Documents
from agent_lessons.services.models.embedder import connect_embedder
from agent_lessons.settings import load_settings
import numpy as np

LESSON = catalog.original("17").path
NOTES = DATA / "notes"
MARKS = r"[`*\\\"\x27\u2018\u2019\u201c\u201d]"
Question = tuple[str, Sequence[str]]  # with the answers, any of which will do


def indexed(folder: Path) -> tuple[Any, Any]:
    """The lesson's own code, and its index of the folder."""
    spec = importlib.util.spec_from_file_location("lesson", LESSON)
    assert spec and spec.loader
    spec.loader.exec_module(lesson := importlib.util.module_from_spec(spec))
    settings = load_settings()

    def server() -> dict[str, str]:
        found = connect_embedder(settings)
        return {"base_url": found.url, "api_key": found.key, "model": found.model_id}

    def report(label: str, text: str) -> None:
        print(f"{label}: {text}", file=sys.stderr)

    index = lesson.Index(Documents(folder, server, settings.home / "files" / "indexes", report))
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


def plain(text: str) -> str:
    """A manual's marks and line breaks are no part of an answer."""
    return "".join(re.sub(MARKS, "", text).split())


def score(folder: Path, questions: Sequence[Question]) -> None:
    lesson, index = indexed(folder)
    found: Counter[str] = Counter()
    characters: Counter[str] = Counter()
    for question, answers in questions:
        by_vector = np.argsort(-index.vectors @ index.documents.embed(question))
        searches = {  # each fills the same room, and only the last can find nothing good enough
            "keywords alone": [(index.passages[n], 1) for n in index.keywords.ranking(question)],
            "vectors alone": [(index.passages[n], 1) for n in by_vector],
            "the lesson": index.search(question),
        }
        for name, ranking in searches.items():
            sent = list(lesson.choose(ranking))
            texts = [plain(passage.partition("\n")[2]) for passage in sent]  # less the headings
            found[name] += any(plain(answer) in text for answer in answers for text in texts)
            characters[name] += len(lesson.INSTRUCTIONS + lesson.message_for(question, sent))
    asked = len(questions)
    print(f"{asked} questions, {len(index.passages):,} passages. The answer is sent by:")
    for name, right in found.items():
        size = characters[name] / asked
        print(f"  {name}: {right} ({right / asked:.1%}), {size:,.0f} characters a request")


def questions_in(table: dict[str, str | list[str]]) -> list[Question]:
    return [(asked, [words] if isinstance(words, str) else words) for asked, words in table.items()]


def beside_this_file(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text("utf-8"))


def squad(file: Path, tuning: bool) -> None:
    """All are indexed. The even articles' questions are for tuning, and the others to publish."""
    articles = json.loads(file.read_bytes())["data"]
    asked = [qa for a in articles[not tuning :: 2] for p in a["paragraphs"] for qa in p["qas"]]
    with scratch_folder() as folder:
        for number, article in enumerate(articles):
            text = "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"])
            (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        answered = (qa for qa in asked if qa["answers"])
        score(folder, [(qa["question"], [a["text"] for a in qa["answers"]]) for qa in answered])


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
    manuals = beside_this_file("manuals.toml")
    part = parts.add_parser("manual")
    part.add_argument("name", choices=list(manuals))
    part.add_argument("folder", type=Path)
    part = parts.add_parser("squad")
    part.add_argument("file", type=Path)
    part.add_argument("--tuning", action="store_true")
    parts.add_parser("paraphrases")
    parts.add_parser("speed")
    options = parser.parse_args()
    with named_errors():
        if options.part == "manual":
            score(options.folder, questions_in(manuals[options.name]))
        elif options.part == "squad":
            squad(options.file, options.tuning)
        elif options.part == "paraphrases":
            score(NOTES, questions_in(beside_this_file("paraphrases.toml")))
        else:
            speed()
