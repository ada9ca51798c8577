"""Measures searches on questions of your own: are the words that answer each one sent?

The questions are in a TOML file. Where there is a list, any one of its texts will do.

    "How long is lost property kept?" = "for 90 days"
    "Can I pay in cash?" = ["cards only", "no cash"]
"""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
import re
import tomllib
import unicodedata

from ..errors import UsageError

Questions = dict[str, list[str]]
Search = Callable[[str], list[str]]  # from a question to the passages that would be sent

EXAMPLE = 'Write each line as "The question?" = "the words that answer it".'
MARKS = r"[\s`*\\\"'\u2018\u2019\u201c\u201d]"


def read_questions(path: str | Path) -> Questions:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not TOML: {error}. {EXAMPLE}") from None
    questions = {}
    for question, given in table.items():
        answers = given if isinstance(given, list) else [given]
        if not answers or not all(isinstance(words, str) and plain(words) for words in answers):
            raise UsageError(f"{path} has no words in quotes for {question!r}. {EXAMPLE}")
        questions[question] = answers
    if not questions:
        raise UsageError(f"{path} has no question in it. {EXAMPLE}")
    return questions


def plain(text: str) -> str:
    """Case, spaces, quotes and Markdown's marks are no part of an answer."""
    return re.sub(MARKS, "", unicodedata.normalize("NFKC", text)).casefold()


def has_answer(passages: list[str], answers: list[str]) -> bool:
    bodies = [plain(passage.partition("\n")[2]) for passage in passages]  # less their sources
    return any(plain(words) in body for words in answers for body in bodies)


def report(questions: Questions, searches: Mapping[str, Search], whole: list[str]) -> Iterator[str]:
    """A line for each question that some search misses, as it is found, and then the totals."""

    def row(cells: list[str], label: str) -> str:
        return "".join(f"{cell:>10}" for cell in cells) + f"  {label}"

    found, characters = dict.fromkeys(searches, 0), dict.fromkeys(searches, 0)
    yield row(list(searches), "")
    for question, answers in questions.items():
        marks = []
        for name, search in searches.items():
            sent = search(question)
            found[name] += (is_found := has_answer(sent, answers))
            characters[name] += len("".join(sent))
            marks.append("found" if is_found else "MISSED")
        if "MISSED" in marks:
            note = "" if has_answer(whole, answers) else " (no passage has its words: check them)"
            yield row(marks, question + note)
    asked = len(questions)
    yield ""
    yield row([str(number) for number in found.values()], f"found, of {asked}")
    yield row([f"{number / asked:.0%}" for number in found.values()], "")
    yield row([f"{total // asked:,}" for total in characters.values()], "characters a question")
