"""The checks of the four projects in practice/. Each numbered rule there has a hint of its own."""

from itertools import pairwise
import json
import re

from agent_lessons.exercises.scripted import Json, Reply
from agent_lessons.exercises.tasks import exercise, tool_call
from agent_lessons.exercises.trial import Sent, Trial, expect, expect_in, hint


def _expect_tools(sent: Sent, wanted: dict[str, list[str]]) -> None:
    for number in range(1, len(sent.requests) + 1):
        tools = sent.tools(number)
        expect(f"the tools in request {number}", sorted(wanted), sorted(tools))
        for name, arguments in wanted.items():
            found = list(tools[name].get("parameters", {}).get("properties", {}))
            expect(f"the arguments of {name}", arguments, found)
            expect(f"whether {name} has a description", True, bool(tools[name].get("description")))


def _calls_and_results(request: Json) -> tuple[list[str], list[str]]:
    messages = request["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls") or []]
    return calls, [m.get("tool_call_id") for m in messages if m["role"] == "tool"]


@exercise("p1", "Write a tool loop by hand. The file's docstring has the rules.")
def _tool_loop(trial: Trial) -> None:
    tools = {"next_train": ["city"], "seats_left": ["train"]}
    with hint("Send the line, with tools=[...], and return the content of the model's message."):
        sent = trial.run("Hello", "Thanks")
        expect("request 1", ["user: Hello"], sent.chat(1))
        _expect_tools(sent, tools)
        expect("the replies", ["Reply 1.", "Reply 2."], sent.replies)
    with hint("Keep the list outside answer(), and add the model's last message to it too."):
        expect("request 2", ["user: Hello", "assistant: Reply 1.", "user: Thanks"], sent.chat(2))

    with hint(
        'Append the message that asks. Then, for each of its calls, append a "tool" message with '
        "the call's id and the result. Ask again, in a loop: the model may want more."
    ):
        both = Reply(calls=[("next_train", json.dumps({"city": c})) for c in ("Faro", "Porto")])
        sent = trial.run("Seats?", script=[both, tool_call("seats_left", train="IC 521"), "Yes."])
        for number in (2, 3):
            calls, results = _calls_and_results(sent.request(number))
            expect(f"the number of calls in request {number}", number, len(calls))
            expect(f"the ids of the results in request {number}", calls, results)
        for result, words in zip(sent.chat(2)[-2:], ("IC 572", "IC 521"), strict=True):
            expect_in("a result of next_train", words, result)
        expect_in("the result of seats_left", "14", sent.last(3))
        _expect_tools(sent, tools)
        expect("the reply", ["Yes."], sent.replies)

    with hint("A model can name any tool, with any arguments. Catch the error, and send its text."):
        slips = [
            tool_call("next_train", city="Oslo"),
            tool_call("next_train", town="Faro"),
            tool_call("teleport", city="Faro"),
        ]
        sent = trial.run("Oslo?", script=[*slips, "Sorry."])
        expect_in("the result for Oslo", "No trains go to Oslo", sent.last(2))
        expect("the calls that have a result", *_calls_and_results(sent.request(4)))
        expect("the reply", ["Sorry."], sent.replies)

    with hint("Count the requests for each line. Every call in the history needs its result."):
        sent = trial.run("Go on", "Stop", script=[tool_call("next_train", city="Faro")] * 5)
        expect("the replies", ["I could not finish.", "Reply 6."], sent.replies)
        expect("the calls that have a result", *_calls_and_results(sent.request(6)))


@exercise("p2", "Write an Agno agent with tools and history. The file's docstring has the rules.")
def _lost_property(trial: Trial) -> None:
    with hint("Make an Agent with instructions= and tools=. A tool's docstring describes it."):
        sent = trial.run("one", "two", "three", "four", "five", "six")
        expect("whether request 1 has instructions", True, bool(sent.system(1)))
        _expect_tools(sent, {"find_item": ["item"], "post_item": ["item", "address"]})
    with hint("History needs db= and add_history_to_context=. Agno's window is 3 unless you say."):
        expect("your lines in request 6", ["two", "three", "four", "five", "six"], sent.lines(6))
    with hint("Give the agent lesson.db, lesson.user_id and lesson.session_id."):
        resumed = trial.run("seven", flags=["--continue"]).lines(1)
        expect("your lines after --continue", ["three", "four", "five", "six", "seven"], resumed)
        for flags in ([], ["--continue", "--user", "other"]):
            fresh = trial.run("new", flags=flags).lines(1)
            expect(f"the lines with {' '.join(flags) or 'no flag'}", ["new"], fresh)

    with hint("The model writes the item as it likes. Look it up in lower case."):
        script = [tool_call("find_item", item=item) for item in ("Violin", "scarf", "tuba")]
        sent = trial.run("Find them", script=script)
        expect_in("the result for a Violin", "Coimbra", sent.last(2))
        expect_in("the result for a scarf", "Faro", sent.last(3))
        expect("the stations for a tuba", [], re.findall("Porto|Coimbra|Faro", sent.last(4)))

    def parcels_after(item: str, approve: bool) -> list[str]:
        posting = tool_call("post_item", item=item, address="4 Harbour Road")
        trial.run("Post it", script=[posting], approve=approve)
        file = trial.home / "files" / "parcels.txt"
        return file.read_text(encoding="utf-8").splitlines() if file.exists() else []

    with hint("Mark the tool with requires_confirmation, as lesson 12 does."):
        expect("parcels.txt after a refusal", [], parcels_after("violin", approve=False))
    with hint("An approval does not make an argument true. Check the item inside the tool."):
        expect("parcels.txt after posting a tuba", [], parcels_after("tuba", approve=True))
    with hint('Open the file with "a", and write one line with the item and the address.'):
        parcels_after("violin", approve=True)
        parcels = parcels_after("scarf", approve=True)
        expect("the number of lines in parcels.txt", 2, len(parcels))
        for words in ("scarf", "4 Harbour Road"):
            expect_in("the last line of parcels.txt", words, parcels[-1])


@exercise("p3", "Write retrieval with a guard. The file's docstring has the rules.")
def _help_pages(trial: Trial) -> None:
    marks = ["folding", "reservation", "carrier", "muzzle", "ten days", "whole price", "replaced"]

    def passages(sent: Sent, number: int) -> list[str]:
        return [mark for mark in marks if mark in sent.last(number)]

    with hint("Cut each page at its blank lines. Put the passages in the user's message."):
        sent = trial.run("large dog", "Can I take the DOG?", "Cancel a lost ticket")
        expect("the passages for a large dog", ["muzzle"], passages(sent, 1))
        expect_in("the user's message", "[pets.md]", sent.last(1))
        expect_in("the user's message", "Cancel a lost ticket", sent.last(len(sent.requests)))
    with hint(r'Take the words with re.findall(r"\w+", text.lower()), less those in COMMON.'):
        expect('the passages for "Can I take the DOG?"', ["muzzle"], passages(sent, 2))
    with hint("Sort by the number of shared words, the most first, and keep two."):
        expect("the passages for a lost ticket", ["whole price", "replaced"], passages(sent, 3))
    with hint("Whatever changes from question to question belongs in the user's message."):
        expect("the system prompt of request 3", sent.system(1), sent.system(3))

    with hint("Look at the search's result before you ask the model."):
        sent = trial.run("Is the moon a cheese?")
        expect("the number of requests", 0, len(sent.requests))
        expect("the reply", ["I found nothing about that."], sent.replies)

    with hint("Collect every name in brackets. Compare them with the pages that you sent."):
        good = "With a muzzle [pets.md]."
        bad = ["Yes.", "Yes [bikes.md].", "Yes [pets.md], and on deck [ferries.md]."]
        sent = trial.run(*["A large dog?"] * 4, script=[good, *bad])
        expect("the replies", [good, *["I have no source for that."] * 3], sent.replies)


@exercise("p4", "Keep a budget and the cache. The file's docstring has the rules.")
def _context_manager(trial: Trial) -> None:
    lines = [f"line{number:02} is one of many that are much alike" for number in range(1, 41)]
    lines[1] = "Remember: seat47"
    with hint("Keep a list of messages that starts with a system prompt, and send it each time."):
        sent = trial.run(*lines)
        expect("the replies", [f"Reply {n}." for n in range(1, 41)], sent.replies)
        requests = {n: sent.request(n)["messages"] for n in range(1, 41)}
        for number in range(2, 41):
            expect(f"whether request {number} has a system prompt", True, bool(sent.system(number)))
            expect_in(f"request {number}", f"Reply {number - 1}.", "\n".join(sent.chat(number)))
    with hint("Add the new message first, and only then measure the whole request with size()."):
        largest = max(sum(len(m["content"].split()) for m in sent) for sent in requests.values())
        expect("the words in the largest request", min(largest, 200), largest)
    with hint("Keep the history as a list of turns, so that a line and its reply go together."):
        for number in requests:
            chat = "\n".join(sent.chat(number))
            kept = [int(n) for n in re.findall(r"line(\d\d)", chat)]
            answered = [int(n) for n in re.findall(r"Reply (\d+)", chat) if n != "2"]
            newest = [n for n in range(kept[0], number + 1) if n != 2]
            expect(f"the lines in request {number}", newest, kept)
            expect(f"the replies in request {number}", [n for n in kept if n < number], answered)
    with hint("When you choose the oldest turn to drop, pass over those that must be remembered."):
        for number in range(2, 41):
            expect_in(f"request {number}", "seat47", json.dumps(requests[number]))
    with hint("Add now() to the user's line, and keep that message as it was sent."):
        for number in requests:
            has_time = bool(re.search(r"\d\d:\d\d:\d\d", sent.last(number)))
            expect(f"whether the last message of request {number} has the time", True, has_time)
    with hint(
        "Any change to an earlier message spoils the cache from there on. So change nothing that "
        "was sent, and when you must drop turns, drop enough to last for a while."
    ):
        misses = sum(new[: len(old)] != old for old, new in pairwise(requests.values()))
        expect("how many of 40 requests spoil the cache", min(misses, 10), misses)

    with hint("See whether the line can fit before you add it, or drop anything for it."):
        sent = trial.run("first", "word " * 300, "last")
        expect("the replies", ["Reply 1.", "That is too long.", "Reply 2."], sent.replies)
        kept_words = re.findall("first|word|last", " ".join(sent.lines(2)))
        expect("your lines in the last request", ["first", "last"], kept_words)
