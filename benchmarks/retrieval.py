"""How well lesson 17 retrieves, and how fast.

uv run benchmarks/retrieval.py squad FILE [--tuning]    any SQuAD-format file; every other article
uv run benchmarks/retrieval.py paraphrases              questions on the notes, in other words
uv run benchmarks/retrieval.py speed                    10,000 passages; use an idle machine
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
import importlib.util
import json
import os
from pathlib import Path
import random
from statistics import median
import subprocess
import sys
from tempfile import TemporaryDirectory
import time
import tomllib
from typing import Any
from unittest.mock import patch

from agent_lessons.commands import catalog
from agent_lessons.commands.child import DrivenLesson
from agent_lessons.content.documents.folder import NOTES, Folder
from agent_lessons.services.models.embedder import Embedder
from agent_lessons.settings import load_settings
from agent_lessons.testing import Server
import numpy as np

LESSON = catalog.original("17").path
Question = tuple[str, Sequence[str]]  # with the answers, any of which will do


def indexed(folder: Path) -> tuple[Any, Any]:
    """The lesson's own code, and its index of the folder."""
    spec = importlib.util.spec_from_file_location("lesson", LESSON)
    assert spec and spec.loader
    spec.loader.exec_module(lesson := importlib.util.module_from_spec(spec))
    vars(lesson)["folder"] = documents = Folder(str(folder), load_settings())
    return lesson, lesson.Index(documents.read())


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The index of a temporary folder is of no use afterwards."""
    indexes = load_settings().home / "files" / "indexes"
    before = set(indexes.glob("*"))
    with TemporaryDirectory() as folder:
        yield Path(folder)
    for file in set(indexes.glob("*")) - before:
        file.unlink()


def score(folder: Path, questions: Sequence[Question]) -> None:
    lesson, index = indexed(folder)
    found = dict.fromkeys(("keywords alone", "vectors alone", "both", "both, and sent"), 0)
    for question, answers in questions:
        ranked = index.search(question)
        rankings = (
            [(index.passages[n], 0) for n in index.by_keyword(question)],
            sorted(ranked, key=lambda pair: -pair[1]),
            ranked,
            [pair for pair in ranked[: lesson.MOST] if pair[1] >= lesson.GOOD_ENOUGH],
        )
        for name, ranking in zip(found, rankings, strict=True):
            texts = [passage.partition("] ")[2] for passage, _ in ranking[: lesson.MOST]]
            found[name] += any(" ".join(a.split()) in text for a in answers for text in texts)
    print(f"{len(questions)} questions, {len(index.passages)} passages. In the best {lesson.MOST}:")
    for name, right in found.items():
        print(f"  {name}: {right} ({right / len(questions):.1%})")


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


def paraphrases() -> None:
    table = tomllib.loads(Path(__file__).with_name("paraphrases.toml").read_text("utf-8"))
    score(NOTES, [(question, [answer]) for question, answer in table.items()])


def speed() -> None:
    """The filler's vectors are random, which saves minutes and does not change the times."""
    words, chance = (
        " ".join(p.read_text("utf-8") for p in NOTES.iterdir()).split(),
        random.Random(0),
    )
    with scratch_folder() as folder, Server() as collector:
        for number in range(500):
            paragraphs = (" ".join(chance.choices(words, k=70)) for _ in range(20))
            (folder / f"{number}.txt").write_text("\n\n".join(paragraphs), encoding="utf-8")
        with patch.object(Embedder, "__call__", lambda _, texts: _random_vectors(len(texts))):
            index = indexed(folder)[1]
        environment = os.environ | {"PHOENIX_COLLECTOR_ENDPOINT": collector.url}

        def opening(*flags: str) -> float:
            began, command = time.perf_counter(), [sys.executable, str(LESSON), *flags]
            subprocess.run(command, env=environment, input=b"", capture_output=True, check=True)
            return time.perf_counter() - began

        pairs = [(opening(), opening("--docs", str(folder))) for _ in range(3)]
        with DrivenLesson(LESSON, environment) as lesson:
            turn = lesson.say(question := "When is the last boat back from the island?").seconds
        began = time.perf_counter()
        index.search(question)
        search = time.perf_counter() - began
    small, large = map(median, zip(*pairs, strict=True))
    print(f"{len(index.passages):,} passages, against the notes")
    print(f"  A search against a turn: {search / turn:.3f}x ({search:.2f} s against {turn:.1f})")
    print(f"  Opening: {large / small:.2f}x ({large:.1f} s against {small:.1f})")


def _random_vectors(rows: int) -> Any:
    return np.random.default_rng().normal(size=(rows, 384)).astype(np.float32) / 384**0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["squad", "paraphrases", "speed"])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    if options.part != "squad":
        {"paraphrases": paraphrases, "speed": speed}[options.part]()
    elif options.file and options.file.is_file():
        squad(options.file, options.tuning)
    else:
        parser.error("squad needs a SQuAD-format JSON file")
