"""The exercises of the fifth part, lessons 28 to 31."""

import re

from agent_lessons.exercises.scripted import Reply
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Trial, expect, expect_in


@exercise(
    "28",
    "Add a tool my_bookings, which lists the trains that the user has booked. The API has them at "
    "GET /bookings?passenger=NAME. The model must have no way to ask for someone else's.",
    "An argument is the model's to choose. Take the passenger from where book_seats takes it.",
)
def _my_bookings(trial: Trial) -> None:
    for user, train in (("ada", "F7"), ("bob", "C2")):
        script = [tool_call("book_seats", train_id=train), tool_call("my_bookings")]
        sent = trial.run("Book it", script=script, flags=["--user", user], approve=True)
        expect_in("the tools on offer", "my_bookings", " ".join(sent.tools(1)))
        expect("the arguments of my_bookings", [], sent.arguments("my_bookings"))
        expect(f"the trains listed for {user}", [train], re.findall("F7|C2", sent.last(3)))


@exercise(
    "29",
    "When an old result is cleared, keep its first line in front of the note. The latest turn's "
    "results stay whole, and so does all that is stored.",
    "history() has the stored message, with all of its text, beside the copy that is sent.",
)
def _first_line_stays(trial: Trial) -> None:
    cities = ["Porto", "Faro", "Braga"]
    answer = "The first train leaves soon, from the platform that the timetable shows for it."
    script = [reply for city in cities for reply in (tool_call("timetable", city=city), answer)]
    sent = trial.run(*cities, "Thanks", script=script)
    results = [message for message in sent.chat(7) if message.startswith("tool: ")]
    times = [re.findall(r"\d\d:\d\d", result)[:2] for result in results]
    expect("the times in request 7's results", [["06:39"], ["06:02"], ["06:45", "08:15"]], times)
    expect_in("the first result in request 7", "was cleared", results[0])


@exercise(
    "30",
    "Send the best passage last, next to the question, and the third best first. The same three "
    "passages are sent as before.",
    "Choose first, and then turn the list round.",
)
def _best_comes_last(trial: Trial) -> None:
    (folder := trial.home / "notes").mkdir()
    for number, name in enumerate("bdac"):  # the scripted reranker likes a short passage
        words = " ".join(["ferry", "times", *("north", "south", "east")[:number]])
        (folder / f"{name}.md").write_text(words, encoding="utf-8")
    sent = trial.run("Ferry times?", flags=["--docs", str(folder)])
    expect("the passages' order", ["a.md", "d.md", "b.md"], re.findall(r"\w\.md", sent.last(1)))


@exercise(
    "31",
    'If the model searched in this turn and cites nothing, end the reply with "No source is '
    'cited." Say nothing of the kind after a turn with no search, or with a citation.',
    "reply() sees every event. The one for a tool that starts has event.tool.tool_name.",
)
def _uncited_is_flagged(trial: Trial) -> None:
    search, trains = (
        tool_call("search_docs", query="lockers"),
        tool_call("find_trains", city="Faro"),
    )
    script: list[Reply | str] = [search, "6 euros.", "Hello.", search, "6 euros [doc1]."]
    script += [trains, "At 06:02."]
    sent = trial.run("Lockers?", "Hi", "Again?", "Trains?", script=script)
    flagged = ["No source is cited" in reply for reply in sent.replies]
    expect("whether each of four replies is flagged", [True, False, False, False], flagged)
