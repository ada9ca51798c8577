"""The exercises of the fourth part, lessons 23 to 27."""

from pathlib import Path
import re

from agent_lessons.exercises.scripted import Reply
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Trial, expect, expect_in


def _folder_with(trial: Trial, files: dict[str, str]) -> str:
    for name, text in files.items():
        file = Path(trial.home, "given", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return str(trial.home / "given")


@exercise(
    "23",
    "Keep the history short, and the cache mostly whole: when the history has four turns, drop "
    "the oldest two at once.",
    "A window that slides changes the start of the history in every request. Cut the list itself.",
)
def _dropped_in_pairs(trial: Trial) -> None:
    lines = ["one", "two", "three", "four", "five", "six", "seven"]
    sent = trial.run(*lines)
    for number, oldest in enumerate([0, 0, 0, 0, 2, 2, 4], 1):
        asked = [message.split()[1] for message in sent.chat(number)[::2]]
        expect(f"the user's lines in request {number}", lines[oldest:number], asked)


@exercise(
    "24",
    'Pay for thinking only when it is needed. Have the prompt allow the reply "UNSURE", and think '
    "only after that reply. Any other quick answer is the turn's reply.",
    "Whichever answer is used must still go into the history.",
)
def _thinking_when_unsure(trial: Trial) -> None:
    sent = trial.run("Easy", "Hard", script=["Four.", "UNSURE", "Nine."])
    efforts = [request.get("reasoning_effort") for request in sent.requests]
    expect("each request's reasoning_effort", ["none", "none", "low"], efforts)
    expect_in("the system prompt", "UNSURE", sent.system(1))
    expect("request 3", ["user: Easy", "assistant: Four.", "user: Hard"], sent.chat(3))


@exercise(
    "25",
    'Let the user choose a skill. If a line starts with "@" and a skill\'s name, send that '
    "skill's instructions in the same message as the line. Send any other line as it is.",
    "Give lesson.chat a function that calls agent.run, as lesson 18 does.",
)
def _chosen_by_the_user(trial: Trial) -> None:
    skills = {f"{n}/SKILL.md": f"---\ndescription: Verse.\n---\nThe {n} rules." for n in "ab"}
    flags = ["--skills", _folder_with(trial, skills)]
    sent = trial.run("Write to me @a", "@b on rain", "@c on snow", flags=flags)
    expect("the line in request 1", "Write to me @a", sent.last(1))
    expect("the skills in request 2", ["The b rules"], re.findall(r"The . rules", sent.last(2)))
    expect_in("the line in request 2", "on rain", sent.last(2))
    expect("the line in request 3", "@c on snow", sent.last(3))


@exercise(
    "26",
    "An agent that is told to make the tests pass may change the tests. Have replace refuse any "
    'file whose name starts with "test_", even if the user would allow it. Reading still works.',
    "The model writes the path, and there are many ways to write one. Look at the file's own name.",
)
def _tests_stay(trial: Trial) -> None:
    paths = ["test_a.py", "./test_b.py", "tests/test_c.py", "latest_fares.py", "test_data/fares.py"]
    folder = _folder_with(trial, dict.fromkeys(paths, "fare = 27"))
    edits = [tool_call("replace", path=path, old="27", new="0") for path in paths]
    script = [tool_call("read_file", path="test_a.py"), *edits]
    sent = trial.run("Make them pass", script=script, flags=["--project", folder], approve=True)
    edited = [path for path in paths if Path(folder, path).read_text("utf-8") != "fare = 27"]
    expect("the files that were edited", paths[3:], edited)
    expect_in("the result of reading test_a.py", "fare = 27", sent.last(2))


@exercise(
    "27",
    "Let the parent cite its sources. End the reader's answer with the paths that it gave to "
    "read_file for this question, added by your code.",
    "The loop in ask_reader already sees each call that the reader makes.",
)
def _with_sources(trial: Trial) -> None:
    def question(path: str) -> list[Reply | str]:
        asks = tool_call("ask_reader", question="How much?")
        looks = [tool_call("search", words="other.txt"), tool_call("read_file", path=path)]
        return [asks, *looks, "It is six.", "Six."]

    flags = ["--project", _folder_with(trial, {"one.txt": "6", "two.txt": "6"})]
    script = [*question("one.txt"), *question("two.txt")]
    sent = trial.run("First", "Second", script=script, flags=flags)
    for number, path in ((5, "one.txt"), (10, "two.txt")):
        result = sent.last(number)
        expect_in(f"the result in request {number}", "It is six.", result)
        expect(f"the files named in request {number}", [path], re.findall(r"\w+\.txt", result))
