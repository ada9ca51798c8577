"""Each exercise: the task, a hint, and the check. A check never reads the learner's source."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
import json

from agent_lessons.exercises.scripted import Json, Reply
from agent_lessons.exercises.trial import MismatchError, Sent, Trial, expect, expect_in
from agent_lessons.kit.errors import LessonError

Check = Callable[[Trial], None]


@dataclass(frozen=True)
class Exercise:
    task: str
    hint: str
    check: Check


EXERCISES: dict[str, Exercise] = {}


def exercise(lesson: str, task: str, hint: str = "") -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        EXERCISES[lesson] = Exercise(task, hint, check)
        return check

    return register


def tool_call(name: str, **arguments: object) -> Reply:
    return Reply(calls=[(name, json.dumps(arguments))])


def _turns(*pairs: tuple[str, int], then: str) -> list[str]:
    """Earlier turns, each a line and the number of the reply that it got, then a new line."""
    earlier = [m for line, n in pairs for m in (f"user: {line}", f"assistant: Reply {n}.")]
    return [*earlier, f"user: {then}"]


def _expect_two_turn_window(trial: Trial) -> None:
    lines = ["one", "two", "three", "four", "five"]
    sent = trial.run(*lines)
    for number, line in enumerate(lines, 1):
        window = [(lines[n - 1], n) for n in range(max(1, number - 2), number)]
        expect(f"request {number}", _turns(*window, then=line), sent.chat(number))


def _expect_platforms_then_a_fare(sent: Sent, what: str) -> None:
    for number, city in ((2, "Faro"), (3, "Braga")):
        expect_in(f"the {what} for {city}", city, sent.last(number))
        expect_in(f"the {what} for {city}", "platform 4", sent.last(number))
    expect_in(f"the {what} of lookup", "27", sent.last(4))


@exercise(
    "02",
    'Add the standing instruction "Answer in French." Replies stay short, and the one message in '
    "each request is still the line as it was typed.",
    "Anthropic's API takes instructions beside the messages, and not among them: see system=.",
)
def _system_prompt(trial: Trial) -> None:
    sent = trial.run("one", "two")
    for number, line in enumerate(("one", "two"), 1):
        for instruction in ("Answer in French.", "one short sentence"):
            expect_in(f"request {number}'s instructions", instruction, sent.system(number))
        expect(f"request {number}'s messages", [f"user: {line}"], sent.chat(number))
        roles = [message["role"] for message in sent.request(number)["messages"]]
        expect(f"the roles among request {number}'s messages", ["user"], roles)


@exercise(
    "03",
    "Send only the last two turns, and then the new line.",
    "A turn is two messages. Slice the list where it is sent.",
)
def _last_two_turns(trial: Trial) -> None:
    _expect_two_turn_window(trial)


@exercise(
    "04",
    'Make a line that starts with "New topic" forget the earlier turns. That line is still sent, '
    "and so is the system prompt.",
    "In __call__, delete from self.messages before you append. The system prompt is item 0.",
)
def _new_topic(trial: Trial) -> None:
    aside = "Is this a New topic?"
    sent = trial.run("one", aside, "New topic: trains", "four", "New topic")
    expect("request 2", _turns(("one", 1), then=aside), sent.chat(2))
    expect("request 3", ["user: New topic: trains"], sent.chat(3))
    expect("request 4", _turns(("New topic: trains", 3), then="four"), sent.chat(4))
    expect("request 5", ["user: New topic"], sent.chat(5))
    expect("request 1 has a system prompt", True, bool(sent.system(1)))
    for number in (3, 4):
        expect(f"request {number}'s system prompt", sent.system(1), sent.system(number))


@exercise(
    "05",
    'Add an action, "platform: CITY", whose observation says that the train to that city leaves '
    "from platform 4.",
    "It takes a function, an entry in ACTIONS, and a line in the prompt, or no model will know.",
)
def _new_action(trial: Trial) -> None:
    actions = ["platform: Faro", "platform: Braga", "lookup: Porto"]
    sent = trial.run("Where do I board?", script=[f"Action: {action}" for action in actions])
    for action in ("platform", "lookup", "calculate"):
        expect_in("the system prompt", action, sent.system(1))
    _expect_platforms_then_a_fare(sent, "observation")


@exercise(
    "06",
    "Add a tool, platform(city), whose result says that the train to that city leaves from "
    "platform 4.",
    "The model needs its schema in TOOLS, and run_tool needs the function in FUNCTIONS.",
)
def _new_tool(trial: Trial) -> None:
    script = [tool_call("platform", city=city) for city in ("Faro", "Braga")]
    sent = trial.run("Where do I board?", script=[*script, tool_call("lookup", city="Porto")])
    expect("the tools on offer", ["calculate", "lookup", "platform"], sorted(sent.tools(1)))
    expect("platform's arguments", ["city"], sent.arguments("platform"))
    _expect_platforms_then_a_fare(sent, "result")


@exercise(
    "07",
    'Add a field to Booking, travel_class, that can only be "first" or "second".',
    "typing.Literal becomes an enum in the schema. A plain str would allow anything.",
)
def _new_field(trial: Trial) -> None:
    def book(travel_class: str) -> Sent:
        def respond(request: Json) -> str:
            booking = {"city": "Faro", "travellers": 1, "day": None}
            if "travel_class" in str(request.get("response_format")):
                booking["travel_class"] = travel_class
            return json.dumps({"kind": "travel", "booking": booking})

        return trial.run("To Faro", respond=respond)

    form = book("first").request(1).get("response_format", {}).get("json_schema", {})
    types = {"Booking": {}} | form.get("schema", {}).get("$defs", {})
    field = types["Booking"].get("properties", {}).get("travel_class", {})
    field = types.get(field.get("$ref", "").rpartition("/")[2], field)
    expect("the choices for travel_class", ["first", "second"], sorted(field.get("enum", [])))
    required = "travel_class" in types["Booking"].get("required", [])
    expect("travel_class is required, as a strict schema's fields must be", True, required)
    try:
        book("third")
    except LessonError:
        return
    expect('a reply with the class "third"', "refused", "accepted")


@exercise(
    "08",
    'Give a TOOL span the status ERROR when its result starts with "Error", and only then.',
    "See set_status and trace.StatusCode. It has to happen before the span's block ends.",
)
def _failed_tool_span(trial: Trial) -> None:
    script = [
        tool_call("lookup", city="Mars"),
        tool_call("lookup", city="Faro"),
        tool_call("calculate", expression="1 / 0"),
        tool_call("calculate", expression="1 + 1"),
    ]
    tools = [span for span in trial.run("Fares?", script=script).spans if span.kind == "TOOL"]
    found = ["error" if span.failed else "fine" for span in sorted(tools, key=lambda s: s.start)]
    expect("the TOOL spans for Mars, Faro, 1 / 0 and 1 + 1", ["error", "fine"] * 2, found)


@exercise(
    "09",
    'Make the system prompt exactly "Be brief.", with nothing added by Agno.',
    "Type /sent, and see which argument of Agent(...) adds the rest.",
)
def _exact_prompt(trial: Trial) -> None:
    sent = trial.run("one")
    expect("the system prompt", "Be brief.", sent.system(1).strip())
    expect("the other messages", ["user: one"], sent.chat(1))


@exercise(
    "10",
    "Replay only the last two turns, and then the new line.",
    "Agno calls a turn a run. Counting messages would cut a turn in half.",
)
def _last_two_runs(trial: Trial) -> None:
    _expect_two_turn_window(trial)


@exercise(
    "11",
    'Never store a fact that has the word "password" in it, in any case. Store the others.',
    "The Extractor's prompt is only a request. To be sure, filter its facts in remember().",
)
def _private_facts(trial: Trial) -> None:
    stated = {
        "Password": "tulip",
        "bank password": "daisy",
        "login": "the PASSWORD is lilac",
        "wifi": "my password is poppy",
        "home": "Faro",
    }
    facts = [
        {"who": "I", "topic": "other", "value": f"{topic}: {value}", "status": "true"}
        for topic, value in stated.items()
    ]
    found = json.dumps({"kind": "statement", "facts": facts})
    prompt = trial.run("Here is all about me.", "Who am I?", script=["OK.", found] * 2).system(3)
    remembered = [word for word in ("tulip", "daisy", "lilac", "poppy", "Faro") if word in prompt]
    expect("what the next turn's system prompt mentions", ["Faro"], remembered)


@exercise(
    "12",
    "Add a tool, cancel_ticket(city), that needs the learner's approval.",
    "Look at what stands above book_ticket, and add the tool to the agent's list.",
)
def _guarded_tool(trial: Trial) -> None:
    names = ["book_ticket", "cancel_ticket", "get_fare"]
    sent = trial.run("Faro, please", script=[tool_call(name, city="Faro") for name in names])
    expect("the tools on offer", names, sorted(sent.tools(1)))
    expect("cancel_ticket's arguments", ["city"], sent.arguments("cancel_ticket"))
    ran = [span.name for span in sent.spans if span.kind == "TOOL"]
    expect("the tools that ran with no approval", ["get_fare"], ran)
    expect_in("cancel_ticket's result", "did not allow", sent.last(3))


@exercise(
    "13",
    'Offer the MCP tool as "timetable_departures", so that it cannot clash with another '
    "server's. It must still be the server that answers.",
    "MCPTools takes a tool_name_prefix, and adds the underscore itself.",
)
def _prefixed_tool(trial: Trial) -> None:
    from agent_lessons.kit.timetable_server import DEPARTURES, departures

    cities = [*DEPARTURES, "Mars"]
    sent = trial.run(
        "When?", script=[tool_call("timetable_departures", city=city) for city in cities]
    )
    expect("the tools on offer", ["get_fare", "timetable_departures"], sorted(sent.tools(1)))
    for number, city in enumerate(cities, 2):
        expect(f"the result for {city}", departures(city), sent.last(number))


@exercise(
    "14",
    'Add a third member, with the id "hotels" and instructions that mention hotels.',
    "Add it to members and to the check in reply(). The leader knows only what its prompt says.",
)
def _third_member(trial: Trial) -> None:
    members = {"hotels": "hotel", "food": "food", "transport": "transport"}
    asks = [tool_call("delegate_task_to_member", member_id=name, task="Help") for name in members]
    expect_in("the leader's system prompt", "hotels", trial.run("Hello").system(1))
    try:
        sent = trial.run(*members, script=[reply for ask in asks for reply in (ask, "Done.")])
    except LessonError:  # the file ran a moment ago, so the leader asked for a member that it lacks
        raise MismatchError("the team's members", list(members), "one is missing") from None
    for turn, (name, subject) in enumerate(members.items(), 1):
        expect_in("the leader's system prompt", name, sent.system(1))
        expect(f"the messages of the member {name}", ["user: Help"], sent.chat(2 * turn))
        expect_in(f"the system prompt of the member {name}", subject, sent.system(2 * turn))


@exercise(
    "15",
    "Replay only the last turn. Every older turn must still reach the Summariser, just as it "
    "leaves the window.",
    "Two places have to agree on the window's size: the agent, and the hook.",
)
def _smaller_window(trial: Trial) -> None:
    script = ["Reply 1.", "Reply 2.", "Note A", "Reply 3.", "Note B"]
    sent = trial.run("seat 47", "coach 9", "three", "four", script=script)
    expect_in("request 3, which should be the Summariser's", "seat 47", sent.last(3))
    expect("request 4", _turns(("coach 9", 2), then="three"), sent.chat(4))
    expect_in("request 4's system prompt", "Note A", sent.system(4))
    expect_in("request 5, which should be the Summariser's", "coach 9", sent.last(5))
    expect("request 6", _turns(("three", 3), then="four"), sent.chat(6))
    expect_in("request 6's system prompt", "Note B", sent.system(6))
    if "Note A" not in sent.last(5):  # a note may leave the prompt only by being rewritten
        expect_in("request 6's system prompt", "Note A", sent.system(6))


@exercise(
    "16",
    'The evaluator reply() passes "127 euros" where the answer is "27". Make it pass a reply only '
    "if the answer stands there as a whole word or number.",
    r"Splitting at spaces would fail a right reply that ends with a full stop. See \b in re.",
)
def _stricter_evaluator(trial: Trial) -> None:
    verdicts = {
        "Porto": {"It costs 127 euros.": "fail", "It costs \u20ac27, one way.": "pass"},
        "the ticket": {"Not 134, but 34.": "pass", "It costs 340 euros.": "fail"},
    }
    replies = {words: cycle(texts) for words, texts in verdicts.items()}

    def respond(request: Json) -> str:
        asked = str(request["messages"][-1]["content"])
        for words, texts in replies.items():
            if words in asked and request.get("tools"):  # the judge has none
                return next(texts)
        return "Yes."

    scores = [score for score in trial.run(respond=respond).scores if score["name"] == "reply"]
    found = {score["output"].get("reply"): "pass" if score["score"] else "fail" for score in scores}
    for texts in verdicts.values():
        for text, verdict in texts.items():
            expect(f'the score of reply() for "{text}"', verdict, found.get(text, "none"))
