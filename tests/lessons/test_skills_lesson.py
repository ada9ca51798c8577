"""Lesson 25."""

import json
import re

from agent_lessons import DATA
from agent_lessons.exercises.scripted import Reply
from harness import said, system_of
from samples import skill, written

SAMPLES = sorted((DATA / "skills").glob("*/SKILL.md"))


def load(name):
    return Reply(calls=[("load_skill", json.dumps({"name": name}))])


def menu(server):
    return dict(re.findall(r'(?m)^- load_skill\("(.*?)"\): (.*)', system_of(server.requests[0])))


def body_of(file):
    return file.read_text(encoding="utf-8").split("---")[2].strip()


def test_only_descriptions_are_sent_until_a_skill_is_loaded_and_then_it_stays(course, server):
    server.script += [load("delays")]
    result = course.run("25", "I was late", "Two", "Three", "Four", "Five")
    assert list(menu(server)) == [file.parent.name for file in SAMPLES]
    assert not any(body_of(file)[-40:] in system_of(server.requests[-1]) for file in SAMPLES)
    loaded = [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]
    assert loaded == [body_of(DATA / "skills" / "delays" / "SKILL.md")]
    listed, in_full = re.search(r"about (\d+) tokens to list, and ([\d,]+)", result.err).groups()
    assert int(in_full.replace(",", "")) > 4 * int(listed)


def test_send_all_has_every_skill_in_every_request(course, server):
    course.run("25", "One", "Two", flags=["--send-all"])
    for request in server.requests:
        assert all(body_of(file) in system_of(request) for file in SAMPLES)
        assert "load_skill" not in json.dumps(request)


def test_a_skill_and_its_files_are_sent_as_written_and_nothing_is_run(course, server):
    script = "from pathlib import Path\nPath('ran').touch()"
    words = "Costs $$5 for {user_id} and $user_id"
    body = f"{words}\n!`touch ran`\nRun scripts/go.py"
    files = {"one/SKILL.md": skill("one", f"description: {words}", body), "one/go.py": script}
    files |= {"big/SKILL.md": skill("big", body="x" * 24_000), "big/prod.env": "Private"}
    files |= {"big/references/A.md": "Rules", "big/B.md": "", "one/B.md": ""}
    names = ["one", "one/go.py", "references/A.md", "./references/A.md", "B.md"]
    names += ["big/prod.env", "../skills/big/prod.env", "unknown"]
    server.script.append(Reply(calls=[load(name).calls[0] for name in names]))
    result = course.run("25", "Go", flags=["--skills", written(course.folder / "skills", files)])
    loaded, read, linked, dotted, twice, *refused = said(server.requests[-1])[-len(names) :]
    assert (loaded.startswith(body), loaded.endswith(": one/B.md, one/go.py")) == (True, True)
    assert (read, linked, dotted) == (script, "Rules", "Rules")
    assert twice.endswith("Say which you mean: big/B.md, one/B.md.")
    assert all(
        told.endswith("no such skill or file. The skills are: big, one.") for told in refused
    )
    assert menu(server)["one"] == words
    assert "big has about 6,000 tokens" in result.err
    assert not list(course.folder.rglob("ran"))


def test_a_run_of_made_up_names_is_stopped(course, server):
    server.respond = lambda request: load(f"made-up-{len(request['messages'])}")
    result = course.run("25", "Help")
    assert (result.status, len(server.requests)) == (1, 6)
    assert "no answer after 5 rounds" in result.err
