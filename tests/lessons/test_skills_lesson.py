"""Lesson 25, on skills in the forms that people write."""

import json
import re

from agent_lessons.catalog import PACKAGE
from agent_lessons.exercises.scripted import Reply
from harness import posix_only, said, system_of

SAMPLES = sorted((PACKAGE / "data" / "skills").glob("*/SKILL.md"))
WORDS = "Use when: asked"
HEADERS = {  # each has the description WORDS
    "quoted": 'description: "Use when: asked"',
    "single-quoted": "description: 'Use when: asked'  # a comment",
    "bare-colon": "description: Use when: asked",
    "folded": "description: >-\n  Use when:\n  asked\nlicense: MIT",
    "literal": "description: |\n  Use when:\n\n  asked\n",
    "next-line": "description:\n  Use when: asked",
    "wrapped": "description: Use\n  when: asked\nallowed-tools: Bash(git:*), Read",
    "tabbed": "description:\tUse when: asked",
    "flaw-elsewhere": "argument-hint: [name] or --list\ndescription: >\n  Use when: asked",
    "nested": 'metadata:\n  name: other\n  description: other\ndescription: "Use when: asked"',
    "lists": 'description: "Use when: asked"\n# tools\nallowed-tools:\n- Read\nversion: 1.0',
    "may-be-chosen": "description: Use when: asked\ndisable-model-invocation: false",
}


def skill(name, header="description: Use when: asked", body="Do it."):
    return f"---\nname: {name}\n{header}\n---\n\n{body}\n"


def folder_of(course, files):
    for name, text in files.items():
        (file := course.folder / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode() if isinstance(text, str) else text)
    return course.folder / "skills"


def load(name):
    return Reply(calls=[("load_skill", json.dumps({"name": name}))])


def menu(server):
    return dict(re.findall(r'(?m)^- load_skill\("(.*?)"\): (.*)', system_of(server.requests[0])))


def results(course, server, folder, *calls):
    server.script.append(Reply(calls=[made.calls[0] for made in calls]))
    assert course.run("25", "Go", flags=["--skills", folder]).status == 0
    return said(server.requests[-1])[-len(calls) :]


def body_of(file):
    return file.read_text(encoding="utf-8").split("---")[2].strip()


def test_only_descriptions_are_sent_until_a_skill_is_loaded_and_then_it_stays(course, server):
    server.script += [load("delays")]
    result = course.run("25", "I was late", "Two", "Three", "Four", "Five")
    assert list(menu(server)) == [file.parent.name for file in SAMPLES]
    assert not any(body_of(file)[-40:] in system_of(server.requests[-1]) for file in SAMPLES)
    loaded = [m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool"]
    assert loaded == [body_of(PACKAGE / "data" / "skills" / "delays" / "SKILL.md")]
    listed, in_full = re.search(r"about (\d+) tokens to list, and ([\d,]+)", result.err).groups()
    assert int(in_full.replace(",", "")) > 4 * int(listed)


def test_send_all_has_every_skill_in_every_request(course, server):
    course.run("25", "One", "Two", flags=["--send-all"])
    for request in server.requests:
        assert all(body_of(file) in system_of(request) for file in SAMPLES)
        assert "load_skill" not in json.dumps(request)


def test_each_way_of_writing_and_saving_a_skill_gives_the_same_menu(course, server):
    files = {f"{name}/SKILL.md": skill(name, header) for name, header in HEADERS.items()}
    files |= {
        "bom/SKILL.md": skill("bom").encode("utf-8-sig"),
        "crlf/SKILL.md": skill("crlf").replace("\n", "\r\n"),
        "spaced/SKILL.md": "\n" + skill("spaced").replace("---\n", "--- \n"),
        "ruled/SKILL.md": skill("ruled", body="One\n\n---\n\ndescription: Two"),
        "unnamed/SKILL.md": "---\ndescription: Use when: asked\n---",
        "lower/skill.md": skill("lower"),
        ".claude/skills/deep/SKILL.md": skill("deep"),
        "2048/SKILL.md": skill("2048"),
    }
    result = course.run("25", "Hi", flags=["--skills", folder_of(course, files)])
    assert menu(server) == {name.split("/")[-2]: WORDS for name in files}
    assert "Skipped" not in result.err


def test_a_broken_skill_is_named_and_the_others_load(course, server):
    broken = {
        "a": ("# No header", "must begin with a header"),
        "b": ("---\nname: b\ndescription: Unclosed", "must begin with a header"),
        "c": (skill("c", "description:"), "needs a description"),
        "d": (skill("d").encode("utf-16"), "Save it as UTF-8"),
        "e": (skill("e", body="x" * 100_000), "at most 100,000 bytes"),
        "f": (skill("f", "description: A\ndisable-model-invocation: true"), "may not choose it"),
        "g": ("", "must begin with a header"),
        "twin": (skill("good"), "Another skill is named good"),
    }
    files = {f"{name}/SKILL.md": text for name, (text, _) in broken.items()}
    folder = folder_of(course, files | {"good/SKILL.md": skill("good")})
    result = course.run("25", "Hi", flags=["--skills", folder])
    assert (result.status, list(menu(server))) == (0, ["good"])
    for name, (_, cause) in broken.items():
        assert re.search(rf"Skipped: {name}.SKILL.md: .*{cause}", result.err), name


def test_a_folder_with_no_skill_is_named(course, server):
    result = course.run("25", "Hi", flags=["--skills", "missing"])
    assert (result.status, "missing has no usable" in result.err, server.requests) == (2, True, [])


def test_a_skills_words_are_sent_as_written_and_nothing_in_it_is_run(course, server):
    script = "from pathlib import Path\nPath('ran').touch()"
    words = "Costs $$5 for {user_id} and $user_id"
    body = f"{words}\n!`touch ran`\nRun scripts/go.py"
    files = {"SKILL.md": skill("one", f"description: {words}", body), "scripts/go.py": script}
    asks = load("one"), load("one/scripts/go.py")
    loaded, read = results(course, server, folder_of(course, files), *asks)
    assert (loaded.startswith(body), loaded.endswith(": one/scripts/go.py")) == (True, True)
    assert read == script
    assert menu(server) == {"one": words}
    assert not list(course.folder.rglob("ran"))


@posix_only
def test_a_linked_skill_works_and_reaches_only_its_own_files(course, server):
    folder = folder_of(course, {"other/SKILL.md": skill("other"), "other/a.md": "Private"})
    real = course.write("real/SKILL.md", skill("mine")).parent
    (real / "notes.md").write_text("Notes")
    (real / ".env").write_text("Private")
    (real / "link.md").symlink_to(folder / "other" / "a.md")
    (real / "linked").symlink_to(folder / "other")
    (folder / "mine").symlink_to(real)
    (folder / "mine-again").symlink_to(real)
    assert "Skipped" not in course.run("25", flags=["--skills", folder]).err
    paths = [".env", "link.md", "linked/a.md", "../skills/other/a.md", str(folder / "other/a.md")]
    names = ["mine/notes.md", "unknown", *(f"mine/{path}" for path in paths)]
    notes, *refused = results(course, server, folder, *map(load, names))
    assert notes == "Notes"
    assert set(refused) == {"There is no such skill or file. The skills are: mine, other."}
