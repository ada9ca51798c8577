"""What the real small model reads: /raw, and the prompt that it reads ahead."""

import re

from agent_lessons.services.background import started_services
from harness import Terminal, posix_only, roots, until
import httpx2
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("model")]


@pytest.mark.usefixtures("small")
def test_raw_is_the_one_text_that_was_read_on_both_apis(course):
    result = course.run("02", "Say only: hello", "/raw", "/sent")
    assert "<|im_start|>user\nSay only: hello<|im_end|>\n<|im_start|>assistant" in result.err
    assert "template adds" not in result.err
    [turn] = course.turns()
    assert f"this one text: {turn.calls[0].tokens_in} tokens" in result.err

    result = course.run("06", "Fare to Porto?", "/sent", "/raw")
    assert re.search(r"The chat template adds \d+ words", result.err)
    assert "«### Tools»" in result.err
    assert "is not exact" not in result.err
    assert "«### Tools»" in course.lessons("show", "last", "--raw").out


@posix_only
@pytest.mark.usefixtures("small")
def test_last_times_prompt_is_read_before_the_first_line_and_leaves_no_trace(course, server):
    course.run("08", "Hi")
    for service in started_services(course.home):  # so that the model has nothing cached
        service.stop()
    terminal = Terminal(course, "08")
    terminal.wait_for("You>")
    model = started_services(course.home)[0].running()
    slots = f"http://127.0.0.1:{model.port}/slots"
    key = {"Authorization": f"Bearer {model.key}"}
    until(
        lambda: any("id_task" in slot for slot in httpx2.get(slots, headers=key, timeout=60).json())
    )
    terminal.say("Hello\r")
    until(lambda: "/redirects/traces/" in terminal.text, lambda: terminal.text, 300)
    terminal.say("/exit\r")
    terminal.exit_status()
    _, turn = course.turns()
    assert turn.calls[0].tokens_cached > 0.85 * turn.calls[0].tokens_in
    assert "\ue001" not in str(turn) + str([span.attributes for span in server.spans])
    assert len(roots(server)) == 2
