"""The real SDKs against the scripted server, in this process, with the tap on."""

from agent_lessons.dialects import exchange, replies
from agent_lessons.record import tap
from agent_lessons.record.open_turn import OpenTurn, in_progress
import pytest


@pytest.fixture
def turn():
    """Nothing is known of any model yet: a port may have been another test's."""
    exchange._learnt.clear()
    replies.kept.clear()
    tap.install(tap.Recorded.of)
    token = in_progress.set(opened := OpenTurn())
    yield opened
    in_progress.reset(token)


@pytest.fixture
def ask(server, turn):
    from openai import OpenAI

    with OpenAI(base_url=server.url, api_key="none") as client:

        def create(messages="Hi", **options):
            client.base_url = server.settings()["OPENAI_BASE_URL"]
            if isinstance(messages, str):
                messages = [{"role": "user", "content": messages}]
            reply = client.chat.completions.create(model="m", messages=messages, **options)
            return list(reply) if options.get("stream") else reply

        yield create
