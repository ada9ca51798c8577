"""What docs/agno-traps.md says of Agno, tried on the installed Agno with no kit."""

from agent_lessons.dialects import transport
from agent_lessons.exercises.scripted import Reply
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.exceptions import StopAgentRun
from agno.models.openai.like import OpenAILike
from agno.team import Team
from agno.workflow import Step, Steps, Workflow
from agno.workflow.types import HumanReview, StepOutput
from harness import call, said
import pytest

REFUSED = Reply("Out of credit", status=400)


@pytest.fixture
def agent(server, monkeypatch):
    monkeypatch.setattr(transport, "exchange_for", lambda _: None)  # another test's dialect

    def make(**options):
        model = OpenAILike(id="m", base_url=f"{server.url}/v1", api_key="none")
        return Agent(model=model, telemetry=False, **options)

    return make


def platform(city: str) -> str:
    return {"porto": "4"}[city]


def test_a_line_is_rewritten(agent, server):
    agent(user_id="ada").run("costs $$5 {user_id}")
    assert said(server.requests[0]) == ["costs $5 ada"]


def test_three_runs_are_sent_and_a_failed_one_is_left_out_with_its_tools(agent, server):
    remembers = agent(db=InMemoryDb(), add_history_to_context=True, tools=[platform])
    server.script += ["1", "2", "3", "4", call("platform", city="porto"), REFUSED]
    *_, failed, _ = [remembers.run(line) for line in "abcdef"]
    assert (failed.status, failed.content) == ("ERROR", "Out of credit")
    assert said(server.requests[-1]) == ["b", "2", "c", "3", "d", "4", "f"]


def test_a_stream_that_breaks_off_is_a_completed_run(agent, server):
    server.script.append(Reply("Half a", finish=None))
    *_, run = agent().run("a", stream=True, yield_run_output=True)
    assert (run.status, run.content) == ("COMPLETED", "Half a")


def test_an_exception_is_sent_as_a_result_and_some_words_change_type(agent, server):
    server.script += [call("platform", city="braga"), call("platform", city="None")]
    agent(tools=[platform]).run("a")
    assert said(server.requests[1])[-1] == "'braga'"
    assert "input_type=NoneType" in said(server.requests[2])[-1]


def test_neither_the_limit_nor_a_hook_ends_a_loop(agent, server):
    def stop(function, arguments):
        raise StopAgentRun("Enough")

    server.script += [call("platform", city="porto")] * 4
    agent(tools=[platform], tool_call_limit=1).run("a")
    assert len(server.requests) == 5
    server.script += [call("made_up")] * 4 + [call("platform", city="porto")]
    run = agent(tools=[platform], tool_hooks=[stop]).run("a")
    assert (len(server.requests), run.status) == (10, "COMPLETED")


def test_a_hook_that_raises_and_a_run_that_is_not_saved_are_only_logged(agent, server):
    def crash(**_):
        raise OSError("No room")

    db = InMemoryDb()
    db.upsert_session = db.upsert_run = lambda *_, **__: crash()
    run = agent(db=db, pre_hooks=[crash], post_hooks=[crash]).run("a")
    assert (run.status, said(server.requests[0])) == ("COMPLETED", ["a"])


def test_a_routers_mistake_is_the_reply(agent, server):
    member = agent(id="food")
    server.script.append(call("delegate_task_to_member", member_id="wine", task="a"))
    run = Team(model=member.model, members=[member], mode="route", telemetry=False).run("a")
    assert (run.status, "wine" in run.content) == ("COMPLETED", True)


def test_a_failed_step_runs_four_times_and_a_nested_review_asks_nobody():
    ran = []

    def fail(_):
        ran.append("fail")
        raise ValueError("No")

    def pay(_):
        ran.append("pay")
        return StepOutput(content="Paid")

    asks = Step("pay", executor=pay, human_review=HumanReview(requires_confirmation=True))
    steps = [Step("fail", executor=fail), Steps(name="inner", steps=[asks])]
    run = Workflow(name="w", steps=steps, telemetry=False).run("a")
    assert (ran, run.status) == (["fail"] * 4 + ["pay"], "COMPLETED")
