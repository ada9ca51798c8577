"""Each exercise: the task, a hint, and the check. A check never reads the learner's source."""

from collections.abc import Callable
from dataclasses import dataclass
import json

from agent_lessons.course.exercises.trial import Trial, expect, expect_in
from agent_lessons.scripted import Reply

Check = Callable[[Trial], None]


@dataclass(frozen=True)
class Exercise:
    task: str
    hint: str
    check: Check


EXERCISES: dict[str, Exercise] = {}


def exercise(lesson: str, task: str, hint: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        EXERCISES[lesson] = Exercise(task, hint, check)
        return check

    return register


def _call(name: str, **arguments: str) -> Reply:
    return Reply(calls=[(name, json.dumps(arguments))])


def _turns(*pairs: tuple[str, int], then: str) -> list[str]:
    """Earlier turns, each a line and the number of the reply that it got, then a new line."""
    earlier = [m for line, n in pairs for m in (f"user: {line}", f"assistant: Reply {n}.")]
    return [*earlier, f"user: {then}"]


@exercise(
    "02",
    'Give the model the system prompt "Answer in French." Each request still has one message.',
    "Anthropic's API takes it beside the messages, and not among them: see system=.",
)
def _system_prompt(trial: Trial) -> None:
    sent = trial.run("one", "two")
    expect_in("request 2's system parameter", "French", str(sent.request(2).get("system", "")))
    expect("request 2's messages", ["user: two"], sent.chat(2))


@exercise(
    "03",
    "Send only the last two turns, and then the new line.",
    "A turn is two messages. Slice the list where it is sent.",
)
def _last_two_turns(trial: Trial) -> None:
    sent = trial.run("one", "two", "three", "four")
    expect("request 2", _turns(("one", 1), then="two"), sent.chat(2))
    expect("request 4", _turns(("two", 2), ("three", 3), then="four"), sent.chat(4))


@exercise(
    "04",
    'Make a line that starts with "New topic" forget the earlier turns. That line is still sent, '
    "and so is the system prompt.",
    "In __call__, delete from self.messages before you append. The system prompt is item 0.",
)
def _new_topic(trial: Trial) -> None:
    sent = trial.run("one", "New topic: trains", "three")
    expect("request 2", ["user: New topic: trains"], sent.chat(2))
    expect("request 3", _turns(("New topic: trains", 2), then="three"), sent.chat(3))
    expect("request 3 has a system prompt", True, bool(sent.system(3)))


@exercise(
    "05",
    'Add an action, "platform: CITY", whose observation says that the train to that city leaves '
    "from platform 4.",
    "It takes a function, an entry in ACTIONS, and a line in the prompt, or no model will know.",
)
def _new_action(trial: Trial) -> None:
    sent = trial.run("Where do I board?", script=["Action: platform: Faro", "Answer: 4"])
    expect_in("the system prompt", "platform", sent.system(1))
    expect_in("the observation", "Faro", sent.last(2))
    expect_in("the observation", "4", sent.last(2))


@exercise(
    "06",
    "Add a tool, platform(city), whose result says that the train to that city leaves from "
    "platform 4.",
    "The model needs its schema in TOOLS, and run_tool needs the function in FUNCTIONS.",
)
def _new_tool(trial: Trial) -> None:
    sent = trial.run("Where do I board?", script=[_call("platform", city="Faro")])
    expect("the tools on offer", ["calculate", "lookup", "platform"], sorted(sent.tools(1)))
    expect_in("platform's arguments", "city", str(sent.tools(1)["platform"].get("parameters")))
    expect_in("the tool's result", "Faro", sent.last(2))
    expect_in("the tool's result", "4", sent.last(2))


@exercise(
    "07",
    'Add a field, travel_class, that can only be "first" or "second".',
    "typing.Literal becomes an enum in the schema. A plain str would allow anything.",
)
def _new_field(trial: Trial) -> None:
    record = {"city": "Faro", "travellers": 1, "day": None, "travel_class": "first"}
    sent = trial.run("First class to Faro", script=[json.dumps(record)])
    schema = sent.request(1).get("response_format", {}).get("json_schema", {}).get("schema", {})
    field = schema.get("properties", {}).get("travel_class", {})
    field = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field)
    expect("the choices for travel_class", ["first", "second"], sorted(field.get("enum", [])))


@exercise(
    "08",
    'Give a TOOL span the status ERROR when its result starts with "Error", and only then.',
    "See set_status and trace.StatusCode. It has to happen before the span's block ends.",
)
def _failed_tool_span(trial: Trial) -> None:
    script = [_call("lookup", city="Mars"), _call("lookup", city="Faro")]
    tools = [span for span in trial.run("Fares?", script=script).spans if span.kind == "TOOL"]
    found = ["error" if span.failed else "fine" for span in sorted(tools, key=lambda s: s.start)]
    expect("the TOOL spans for Mars and for Faro", ["error", "fine"], found)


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
    sent = trial.run("one", "two", "three", "four")
    expect("request 4", _turns(("two", 2), ("three", 3), then="four"), sent.chat(4))


@exercise(
    "11",
    'Never store a fact that has the word "password" in it, in any case. Store the others.',
    "The Extractor's prompt is only a request. To be sure, filter its facts in remember().",
)
def _private_facts(trial: Trial) -> None:
    found = json.dumps({"facts": ["Password is tulip", "Lives in Faro"]})
    trial.run("My password is tulip. I live in Faro.", script=["OK.", found])
    prompt = trial.run("Who am I?", script=["OK.", '{"facts": []}']).system(1)
    remembered = [fact for fact in ("tulip", "Faro") if fact in prompt]
    expect("what the next session's system prompt mentions", ["Faro"], remembered)


@exercise(
    "12",
    "Add a tool, cancel_ticket(city), that needs the learner's approval.",
    "Look at what stands above book_ticket, and add the tool to the agent's list.",
)
def _guarded_tool(trial: Trial) -> None:
    sent = trial.run("Cancel Faro", script=[_call("cancel_ticket", city="Faro")])
    expect(
        "the tools on offer", ["book_ticket", "cancel_ticket", "get_fare"], sorted(sent.tools(1))
    )
    ran = [span.name for span in sent.spans if span.kind == "TOOL"]
    expect("the tools that ran with no approval", [], ran)
    expect_in("the tool's result", "did not allow", sent.last(2))


@exercise(
    "13",
    'Offer the MCP tool as "timetable_departures", so that it cannot clash with another '
    "server's. It must still be the server that answers.",
    "MCPTools takes a tool_name_prefix, and adds the underscore itself.",
)
def _prefixed_tool(trial: Trial) -> None:
    sent = trial.run("When?", script=[_call("timetable_departures", city="Faro")])
    expect("the tools on offer", ["get_fare", "timetable_departures"], sorted(sent.tools(1)))
    expect_in("the tool's result", "10:02", sent.last(2))


@exercise(
    "14",
    'Add a third member, with the id "hotels" and instructions that mention hotels.',
    "Add it to members, and tell the leader: its prompt is all that it knows of the team.",
)
def _third_member(trial: Trial) -> None:
    delegate = _call("delegate_task_to_member", member_id="hotels", task="Find a room")
    sent = trial.run("Where can I sleep?", script=[delegate])
    expect_in("the leader's system prompt", "hotels", sent.system(1))
    expect("the member's messages", ["user: Find a room"], sent.chat(2))
    expect_in("the member's system prompt", "hotel", sent.system(2))


@exercise(
    "15",
    "Replay only the last turn. Every older turn must still reach the Summariser, just as it "
    "leaves the window.",
    "Two places have to agree on the window's size: the agent, and the hook.",
)
def _smaller_window(trial: Trial) -> None:
    sent = trial.run("seat 47", "two", "three", script=["Reply 1.", "Reply 2.", "Notes: 47"])
    expect_in("request 3, which should be the Summariser's", "seat 47", sent.last(3))
    expect("request 4", _turns(("two", 2), then="three"), sent.chat(4))
    expect_in("request 4's system prompt", "Notes: 47", sent.system(4))
