"""Every lesson, with its flags, on every provider's profile. A new one joins by itself."""

import ast
import json

from agent_lessons import catalog
from agent_lessons.debugger.served import ServedLesson
from agent_lessons.exercises.scripted import Reply
from agent_lessons.kit import railway
from harness import text_of
from providers import PROFILES, use
import pytest
import warm

pytestmark = pytest.mark.slow

# What a model has to know, where any value of the right type will not do.
ARGUMENTS = {"member_id": "food"}
LINES = {
    "30": ["The last boat?", "Lockers, or the last boat?", "Lockers?"],
    "21": ["Write double(n). double(2) == 4; double(5) == 10"],
}
WORDS = {"21": "```python\ndef double(n):\n    return n * 2\n```"}
NO_CHAT = ("--passages", "--score FILE")  # they print, and leave
# These change nothing that a provider sees, so one provider is enough.
ANY_PROVIDER = (*NO_CHAT, "--misbehave", "--api URL", "--docs DIR", "--project DIR", "--skills DIR")
# A flag's DIR has this one file, which is both a document and a skill.
NOTE = "---\ndescription: Boats\n---\nThe last boat back from the island leaves at six."


def runs():
    for lesson in catalog.originals():
        tree = ast.parse(lesson.path.read_bytes())
        keys = [key for node in ast.walk(tree) if isinstance(node, ast.Dict) for key in node.keys]
        texts = [str(key.value) for key in keys if isinstance(key, ast.Constant)]
        flags = [text for text in texts if text.startswith("--")]
        # A lesson that serves is always given --port.
        for flag in flags if "--port N" in flags else ["", *flags]:
            needs_phoenix = "lesson.phoenix()" in ast.unparse(tree)
            marks = [pytest.mark.xdist_group("real_phoenix")] if needs_phoenix else []
            name = lesson.number + flag.partition(" ")[0]
            for provider in list(PROFILES)[: 1 if flag in ANY_PROVIDER else None]:
                values = provider, lesson, flag, needs_phoenix
                yield pytest.param(*values, id=f"{name}-{provider}", marks=marks)


def instance(schema, whole):
    """The simplest value that fits."""
    if "$ref" in schema:
        return instance(whole["$defs"][schema["$ref"].rpartition("/")[2]], whole)
    if "anyOf" in schema:
        return instance(schema["anyOf"][0], whole)
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {}).items()
        return {name: ARGUMENTS.get(name) or instance(field, whole) for name, field in fields}
    if kind == "array":
        return [instance(schema.get("items", {}), whole)]
    return {"string": "Porto", "integer": 1, "number": 1, "boolean": True}.get(kind)


def obliging(request, words):
    """A model that fills in any schema, and calls the first tool once in each turn."""
    prompt, last = text_of(request["messages"][0]), request["messages"][-1]
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema")
    if written := prompt.partition("fits this schema:\n")[2]:
        schema = json.loads(written)
    if schema:
        return json.dumps(instance(schema, schema))
    if request.get("tools") and last["role"] == "user":
        function = request["tools"][0]["function"]
        parameters = function.get("parameters", {"type": "object"})
        return Reply(calls=[(function["name"], json.dumps(instance(parameters, parameters)))])
    if "Action:" in prompt:
        return "Answer: 27" if "Observation:" in text_of(last) else "Action: lookup: Porto"
    return words


@pytest.mark.parametrize(("provider", "lesson", "flag", "needs_phoenix"), list(runs()))
def test_it_answers(course, server, request, provider, lesson, flag, needs_phoenix):
    use(provider, course, server)
    server.provider.context = 100_000
    server.script.append(Reply("Slow down", status=429, once=True))  # which a retry cures
    server.respond = lambda sent: obliging(sent, WORDS.get(lesson.number, "Yes, it is 27."))
    if needs_phoenix:
        port = request.getfixturevalue("real_phoenix").env["PHOENIX_PORT"]
        course.env.update(PHOENIX_COLLECTOR_ENDPOINT="", PHOENIX_PORT=port, LESSONS_USER=provider)
    tried = [line for line in lesson.turns_to_try if not line.startswith("/")]
    lines = LINES.get(lesson.number, tried[:3] or ["Hello", "And again"])

    if flag == "--port N":
        request.getfixturevalue("forking")
        with ServedLesson(lesson.path, course.env) as served:
            assert all("status" in served.say(line, "ada", "trip") for line in lines)
    else:
        folder = course.write("boats/SKILL.md", NOTE).parent
        values = {"DIR": folder, "FILE": course.write("q.toml", '"Lockers?" = "6 euros"')}
        if flag.endswith("URL"):
            values["URL"], course.env["MY_API_KEY"] = railway.serve(course.folder / "theirs.db")
        flags = [values.get(word, word) for word in flag.split()]
        program = warm.python("phoenix.client") if needs_phoenix else warm.python()
        stdin = "".join(f"{line}\n" for line in lines)
        result = course.python(lesson.path, *flags, stdin=stdin, program=program)
        if (lesson.number, provider) == ("24", "Ollama"):
            assert (result.status, "This model cannot think" in result.err) == (1, True)
            return
        assert (result.status, bool(result.out.strip())) == (0, True), result.err

    if flag in NO_CHAT:
        assert not server.requests
    elif lesson.number in catalog.needs():
        turns = course.turns()
        assert len(turns) >= len(lines)
        assert [turn.error for turn in turns if turn.error] == []
        # Agno hides some failures, such as a summary's, so each agent's last try must have worked.
        last_tries = [{made.agent: made for made in turn.calls} for turn in turns]
        assert [made.error for tries in last_tries for made in tries.values() if made.failed] == []
        assert len(server.requests) > 1
