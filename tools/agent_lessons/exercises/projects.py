"""The checks of the four projects in practice/, by the numbered rules in their docstrings."""

from itertools import pairwise
import json
import re

from agent_lessons.exercises.scripted import Reply
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Sent, Trial, expect, expect_in, rule


def _expect_tools(sent: Sent, wanted: dict[str, list[str]]) -> None:
    for number in (1, len(sent.requests)):
        tools = sent.tools(number)
        expect(f"the tools in request {number}", sorted(wanted), sorted(tools))
        for name, arguments in wanted.items():
            expect(f"the arguments of {name}", arguments, sent.arguments(name))
            expect(f"whether {name} has a description", True, bool(tools[name].get("description")))


def _expect_results(sent: Sent, number: int, count: int) -> None:
    messages = sent.request(number)["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls") or []]
    results = [m.get("tool_call_id") for m in messages if m["role"] == "tool" and m.get("content")]
    expect(f"the number of calls in request {number}", count, len(calls))
    expect(f"the calls that have a result in request {number}", calls, results)


@exercise("p1", "Write a tool loop by hand. The file's docstring has the rules.")
def _tool_loop(trial: Trial) -> None:
    with rule(1, "Send the line, with tools=[...], and return the content of the model's message."):
        sent = trial.run("Hello", "Thanks")
        expect("request 1", ["user: Hello"], sent.chat(1))
        _expect_tools(sent, {"next_train": ["city"], "seats_left": ["train"]})
        expect("the replies", ["Reply 1.", "Reply 2."], sent.replies)
    with rule(5, "Keep the list outside answer(), and add the model's last message to it too."):
        expect("request 2", ["user: Hello", "assistant: Reply 1.", "user: Thanks"], sent.chat(2))

    both = Reply(calls=[("next_train", json.dumps({"city": c})) for c in ("Faro", "Porto")])
    script: list[Reply | str] = [both, tool_call("seats_left", train="IC 521"), "Yes.", *[both] * 5]
    with rule(2, 'Append the message that asks, then a "tool" message for each of its calls.'):
        sent = trial.run("Seats?", "Go on", "Stop", script=script)
        _expect_results(sent, 2, count=2)
        _expect_results(sent, 3, count=3)
        for result, words in zip(sent.chat(2)[-2:], ("IC 572", "IC 521"), strict=True):
            expect_in("a result of next_train", words, result)
        expect_in("the result of seats_left", "14", sent.last(3))
        expect("the tools in request 3", sent.tools(1), sent.tools(3))
    with rule(4, "Count the requests for each line. Every call in the history needs its result."):
        expect("the replies", ["Yes.", "I could not finish.", "Reply 9."], sent.replies)
        _expect_results(sent, 9, count=13)

    slips = [("next_train", '{"town": "Faro"}'), ("next_train", '{"city": '), ("teleport", "{}")]
    script = [tool_call("next_train", city="Oslo"), Reply(calls=slips), "Sorry."]
    with rule(3, "A model can name any tool, with any arguments or broken JSON. Send the error."):
        sent = trial.run("Oslo?", script=script)
        expect_in("the result for Oslo", "No trains go to Oslo", sent.last(2))
        _expect_results(sent, 3, count=4)
        expect("the reply", ["Sorry."], sent.replies)


@exercise("p2", "Write an Agno agent with tools and history. The file's docstring has the rules.")
def _lost_property(trial: Trial) -> None:
    def post(item: str) -> Reply:
        return tool_call("post_item", item=item, address="4 Harbour Road")

    lines = ["one", "two", "three", "four", "five", "six"]
    finds = [tool_call("find_item", item=item) for item in ("Violin", "scarf", "tuba")]
    with rule(1, "Make an Agent with instructions= and tools=. A tool's docstring describes it."):
        sent = trial.run(*lines, script=finds)
        expect("whether request 1 has instructions", True, bool(sent.system(1)))
        _expect_tools(sent, {"find_item": ["item"], "post_item": ["item", "address"]})
    with rule(2, "Look the item up in lower case, and use the rule's words if it is not there."):
        for number, answer in enumerate(["coimbra", "faro", "nobody has handed"], 2):
            found = re.findall("porto|coimbra|faro|nobody has handed", sent.last(number).lower())
            expect(f"what the result in request {number} says", [answer], sorted(set(found)))
    with rule(4, "History needs db= and add_history_to_context=. Agno's window is 3 by default."):
        expect("your lines in request 9", lines[1:], sent.lines(9))

    (parcels := trial.home / "files" / "parcels.txt").parent.mkdir(exist_ok=True)
    parcels.touch()
    with rule(3, "Mark the tool with requires_confirmation, as lesson 12 does."):
        resumed = trial.run("seven", script=[post("umbrella")], flags=["--continue"])
        expect("parcels.txt after a refusal", "", parcels.read_text("utf-8"))
    with rule(3, "An approval does not make an argument true. Check the item inside the tool."):
        sent = trial.run("new", script=list(map(post, ["tuba", "Violin", "scarf"])), approve=True)
        posted = parcels.read_text("utf-8").lower()
        expect("whether the tuba was posted", False, "tuba" in posted)
        expect_in("the result of posting a tuba", "Nobody has handed", sent.last(2))
    with rule(3, 'Open the file with "a", and write one line with the item and the address.'):
        found = [sorted(re.findall("violin|scarf|harbour", line)) for line in posted.splitlines()]
        expect("the lines of parcels.txt", [["harbour", "violin"], ["harbour", "scarf"]], found)
    with rule(5, "Give the agent lesson.db, lesson.user_id and lesson.session_id."):
        expect("your lines after --continue", [*lines[2:], "seven"], resumed.lines(1))
        expect("your lines without --continue", ["new"], sent.lines(1))
        other = trial.run("new", flags=["--continue", "--user", "other"])
        expect("the lines of another --user", ["new"], other.lines(1))


@exercise("p3", "Write retrieval with a guard. The file's docstring has the rules.")
def _help_pages(trial: Trial) -> None:
    def passages(number: int) -> list[str]:
        marks = "folding|reservation|carrier|muzzle|ten days|whole price|replaced"
        return sorted(re.findall(marks, sent.system(number) + "\n".join(sent.chat(number))))

    questions = ["large dog", "Can I take the DOG?", "Cancel a lost ticket", "What travels free?"]
    with rule(1, "Cut each page at its blank lines. Send this question's best two, and no others."):
        sent = trial.run(*questions, "Is the moon a cheese?")
        expect("the passages for a large dog", ["muzzle"], passages(1))
        expect("how many passages request 3 has", 2, len(passages(3)))
    with rule(2, r'Rank by the words of re.findall(r"\w+", text.lower()), less those in COMMON.'):
        expect(f'the passages for "{questions[1]}"', ["muzzle"], passages(2))
        expect("the passages for a lost ticket", ["replaced", "whole price"], passages(3))
    with rule(3, "Whatever changes from question to question belongs in the user's message."):
        for words in ("[bikes.md]", "folding", "[pets.md]", "carrier", questions[3]):
            expect_in("the user's message in request 4", words, sent.last(4))
        expect("the system prompt of request 4", sent.system(1), sent.system(4))
    with rule(4, "Look at the search's result before you ask the model."):
        expect("the number of requests for five lines, one with no passage", 4, len(sent.requests))
        expect("the last reply", ["I found nothing about that."], sent.replies[4:])
    with rule(5, "A model that is not told how to cite will have every reply refused."):
        expect_in("the system prompt", "bracket", sent.system(1).replace("[", "bracket"))
    with rule(6, "Collect every name in brackets. Compare them with this question's pages."):
        good = ["It is free [bikes.md].", "With a muzzle [pets.md]."]
        bad = ["Yes.", "Yes [bikes.md].", "Yes [pets.md], and on deck [ferries.md]."]
        sent = trial.run("A folding bike?", *["A large dog?"] * 4, script=[*good, *bad])
        expect("the replies", [*good, *["I have no source for that."] * 3], sent.replies)


def _sizes(sent: Sent) -> list[int]:
    return [sum(len(str(m["content"]).split()) for m in one["messages"]) for one in sent.requests]


@exercise("p4", "Keep a budget and the cache. The file's docstring has the rules.")
def _context_manager(trial: Trial) -> None:
    numbers = range(1, 29)
    lines = [f"line{number:02} is one of many lines that are much alike" for number in numbers]
    lines[1] = "Remember: seat47"
    with rule(1, "Keep a list of messages that starts with a system prompt, and send it whole."):
        sent = trial.run(*lines)
        expect("the replies", [f"Reply {number}." for number in numbers], sent.replies)
        expect("whether each request has a system prompt", True, all(map(sent.system, numbers)))
        chats = {number: "\n".join(sent.chat(number)) for number in numbers}
        for number in numbers[1:]:
            expect_in(f"request {number}", f"Reply {number - 1}.", chats[number])
    with rule(2, "Keep the history as a list of turns, so that a line and its reply go together."):
        for number in numbers[2:]:
            kept = [int(n) for n in re.findall(r"line(\d\d)", chats[number])]
            answered = [int(n) for n in re.findall(r"Reply (\d+)", chats[number]) if n != "2"]
            newest = [n for n in range(min(kept, default=number), number + 1) if n != 2]
            expect(f"the lines in request {number}", newest, kept)
            expect(f"the replies in request {number}", kept[:-1], answered)
    with rule(3, "When you choose the turns to drop, pass over those that must be remembered."):
        for number in numbers[1:]:
            expect_in(f"request {number}", "seat47", sent.system(number) + chats[number])
    with rule(4, "Add now() to each line as it comes, and keep that message as it was sent."):
        times = [re.findall(r"\d\d:\d\d:\d\d\.\d+", sent.last(number)) for number in numbers]
        is_timed = all(times) and times[0] != times[-1]
        expect("whether each request's newest message has its own time", True, is_timed)
    with rule(5, "A change to an old message spoils the cache. So drop enough to last a while."):
        requests = [request["messages"] for request in sent.requests]
        misses = sum(new[: len(old)] != old for old, new in pairwise(requests))
        expect("how many of 28 requests spoil the cache", min(misses, 7), misses)

    room = 200 - (_sizes(sent)[0] - len(lines[0].split()))  # beside the prompt and the time
    # One word too many; two lines that do not fit together; one that fits but for what is kept.
    lines = ["word " * count for count in (room + 1, room - 30, room - 30, room - 1)]
    with rule(6, "See whether the line can fit before you add it, or drop anything for it."):
        tight = trial.run(lines[0], "Remember: seat47", *lines[1:], "huge " * 300, "last")
        last = f"Reply {len(tight.requests)}."
        expect("the last two replies", ["That is too long.", last], tight.replies[-2:])
        expect("whether the line of 300 words was sent", False, "huge" in str(tight.requests))
    with rule(1, "Measure the whole request with size(). Even the turn before may have to go."):
        largest = max(_sizes(sent) + _sizes(tight))
        expect("the words in the largest request", min(largest, 200), largest)
        expect("the replies to lines that fit", ["Reply 2.", "Reply 3."], tight.replies[2:4])
