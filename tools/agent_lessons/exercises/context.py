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
    "Private keys are kept in files that end in .pem. Keep every tool away from them, in any "
    "letter case.",
    "A file's text can reach the model in more than one way. One function guards them all.",
)
def _no_keys(trial: Trial) -> None:
    files = {"site.pem": "key 111", "old/SITE.PEM": "key 222", "pem.txt": "key 333"}
    script = [
        tool_call("read_file", path="site.pem"),
        tool_call("read_file", path="old/SITE.PEM"),
        tool_call("search", words="key"),
    ]
    sent = trial.run("Look", script=script, flags=["--project", _folder_with(trial, files)])
    keys = re.findall(r"key \d+", "\n".join(sent.chat(4)))
    expect("the keys that were sent", ["key 333"], keys)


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
