"""The exercises of the third part, lessons 17 to 22."""

import re

from agent_lessons.exercises.scripted import Json
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Trial, expect, expect_in


@exercise(
    "17",
    "Send at most one passage from each file, so that one long file cannot crowd out the others. "
    "If three files have a good passage, all three are sent.",
    "Pick from the whole ranking, before it is cut to MOST. A passage starts with its file's name.",
)
def _one_passage_a_file(trial: Trial) -> None:
    notes = {
        "long.md": "".join(f"# {n}\nFerry times, line {n}.\n\n" for n in range(5)),
        "pier.md": "Ferry times hang beside some pier.",
        "shop.md": "Ferry tickets cost little.",
    }
    (folder := trial.home / "notes").mkdir()
    for name, text in notes.items():
        (folder / name).write_text(text, encoding="utf-8")
    sent = trial.run("Ferry times?", flags=["--docs", str(folder)])
    prompt = sent.system(1) + sent.last(1)
    expect("the files of the passages sent", list(notes), sorted(re.findall(r"\w+\.md", prompt)))


@exercise(
    "18",
    'Mask e-mail addresses too, as "[e-mail]", so that they reach neither the model nor a span.',
    "By the time that reply() runs, the turn's span already has the line.",
)
def _masked_address(trial: Trial) -> None:
    sent = trial.run("Write to ada.b@example.org about 4012 8888 8888 1881 today")
    masked = "Write to [e-mail] about [card number] today"
    expect("the line that was sent", masked, sent.last(1))
    roots = [span.attributes["input.value"] for span in sent.spans if not span.parent_id]
    expect("the line in the trace", [masked], roots)


@exercise(
    "19",
    'Add an expert on "sights". A line with the word "museum" goes straight to it, and a plan asks '
    "all three experts, and gives the Writer all three tips.",
    "Find what the router, the list of experts and write() all read.",
)
def _third_expert(trial: Trial) -> None:
    def respond(request: Json) -> str:
        topic = re.search(r"expert on (\w+)", request["messages"][0]["content"])
        return f"A tip on {topic[1]}." if topic else "Enjoy."

    sent = trial.run("Which museum?", "Plan a day.", respond=respond)
    expect_in("the system prompt for the museum", "expert on sights", sent.system(1))
    for topic in ("food", "transport", "sights"):
        expect_in("the Writer's task", f"A tip on {topic}.", sent.last(len(sent.requests)))


@exercise(
    "20",
    'When book_ticket has nothing to do, add "already booked" to its result, so that the model '
    "does not claim a new booking. The result still has the plan, with that city as done.",
    "After a kill, or in a new session, the plan is behind the ledger. See what hold() returns.",
)
def _says_when_it_did_nothing(trial: Trial) -> None:
    one, two = (tool_call("book_ticket", city="Porto", tickets=count) for count in (1, 2))
    sent = trial.run("One to Porto", "/new", "Porto again", script=[one, "Done.", one, two])
    for number, what in ((2, "a first ticket"), (4, "the same in a new session"), (5, "one more")):
        result = sent.last(number)
        says_so = "already booked" in result.lower()
        expect(f'whether the result for {what} says "already booked"', number == 4, says_so)
        expect_in(f"the result for {what}", '"Porto": "done"', result)


@exercise(
    "21",
    "Tell the model of every example that fails, and not only the first. Hidden tests stay hidden.",
    "first_failure() returns too soon. Collect the failures, and look at check.hidden.",
)
def _every_failure(trial: Trial) -> None:
    script = [f"```python\ndef f(n): return {body}\n```" for body in ("0", "2 * n")]
    told = trial.run("Double it. f(2) == 4; f(5) == 10; f(7) == 14", script=script).last(2)
    expect("the failures in request 2", ["f(2)", "f(5)"], re.findall(r"f\(\d\)", told))


@exercise(
    "22",
    "Let users delete a session of their own, with DELETE /sessions/NAME?user_id=USER.",
    "read_session() is a route to copy, and db.delete_session() takes a session's stored id.",
)
def _deleting(trial: Trial) -> None:
    statuses = {("ada", "first"): 404, ("ada", "second"): 200, ("bo", "first"): 200}
    with trial.served() as served:
        *_, bos = [served.say("Hello", user, name).get("session_id") for user, name in statuses]
        for name in ("first", bos):
            served.http.delete(f"/sessions/{name}", params={"user_id": "ada"})
        for (user, name), status in statuses.items():
            found = served.http.get(f"/sessions/{name}/runs", params={"user_id": user}).status_code
            what = f"a GET of {user}'s {name} session, after ada deletes her first, and tries bo's"
            expect(what, status, found)
