"""Lesson 25: send each skill's name and description, and load the rest on demand.

A skill is a folder with a SKILL.md: a short header, and then instructions for one kind of task.
The system prompt lists only the headers. When a task fits one, the model asks for the instructions
with a tool. So a skill that is not needed costs one line, and one that is needed costs an extra
call. The format is an open one, so your own skills work here. Their scripts are never run.

Run
    uv run 25-skills.py
    uv run 25-skills.py --send-all        (to compare the tokens in)
    uv run 25-skills.py --skills DIR

Try
    > I left my umbrella on the train. Where can I get it?
    > Write an announcement: the train to Faro will leave from platform 2.
    Then type /sent.

Observe in Phoenix
    - The system message has every skill's description, and no skill's instructions.
    - A skill's instructions arrive as a tool's result, and stay in the history for later turns.
    - With --send-all there is no tool, and every request has every skill's instructions.

Reset
    uv run tools/reset_data.py --lesson 25
"""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
import re
import sys

from agent_lessons import OpenAIChat, model_id, show_step, start
from agno.agent import Agent
from openinference.instrumentation.agno import AgnoInstrumentor
import yaml

SAMPLES = str(files("agent_lessons") / "data" / "skills")
LARGEST = 100_000  # bytes in a file
MOST_FILES = 30  # that are named after a skill's instructions
ROLE = "You are a helpful assistant. Keep replies short."
HOW_TO_LOAD = """Each skill below has instructions that you have not seen. When a request fits a \
skill, load it with load_skill before you answer, and then follow it."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path


def text_of(file: Path) -> str:
    if not file.is_file() or file.stat().st_size > LARGEST:
        raise ValueError(f"It is not a file of at most {LARGEST:,} bytes.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("It is not UTF-8 text. Save it as UTF-8.") from None


def field(header: str, key: str) -> str:
    """One value of a YAML header. Each is read alone, since many real headers have a flaw."""
    entry = re.search(rf"(?ms)^{key}:(.*?)(?=^[\w-]+:|\Z)", header)  # as far as the next key
    if not entry:
        return ""
    try:
        value = yaml.load(entry[0], yaml.BaseLoader)[key]  # this loader makes no objects
    except (yaml.YAMLError, TypeError):  # most often a bare colon, as in "Use when: ..."
        value = None
    text = value if isinstance(value, str) else entry[1]
    return " ".join(text.split())


def read_skill(file: Path) -> Skill:
    before, *parts = re.split(r"(?m)^---[ \t]*$", text_of(file), maxsplit=2)
    if before.strip() or len(parts) != 2:
        raise ValueError("It must begin with a header, between two lines of ---.")
    header, instructions = parts
    if field(header, "disable-model-invocation").lower() == "true":
        raise ValueError("Its header says that a model may not choose it.")
    if not (description := field(header, "description")):
        raise ValueError("Its header needs a description.")
    name = field(header, "name") or file.parent.name
    return Skill(name, description, instructions.strip(), file.parent.resolve())


def find_skills(folder: Path) -> dict[str, Skill]:
    found: dict[str, Skill] = {}
    for pattern in ("*", "*/*", "*/*/*", "*/*/*/*"):  # one skill, a folder of them, or a repository
        for file in sorted(folder.glob(pattern)):
            if file.name.lower() != "skill.md":
                continue
            try:
                skill = read_skill(file)
                if found.setdefault(skill.name, skill) != skill:  # a link to it is no rival
                    raise ValueError(f"Another skill is named {skill.name}. Rename one.")
            except (OSError, ValueError) as problem:  # one broken skill must not stop the others
                show_step("Skipped", f"{file.relative_to(folder)}: {problem}")
    return found


def other_files(skill: Skill) -> list[str]:
    """What else the model may read: nothing hidden, and nothing that a link leads to."""
    names = []
    for file in sorted(skill.folder.rglob("*")):
        path = file.relative_to(skill.folder)
        is_hidden = any(part.startswith(".") for part in path.parts)
        is_plain = file.is_file() and file.resolve() == file
        if is_plain and not is_hidden and file.name.lower() != "skill.md":
            names.append(path.as_posix())
    return names


def load_skill(name: str) -> str:
    """Get the instructions of a listed skill, by its name."""
    if skill := skills.get(name):
        others = [f"{name}/{path}" for path in other_files(skill)]
        if not others:
            return skill.instructions
        # The same idea again: a skill's other files are named here, and sent only if asked for.
        listed = ", ".join(others[:MOST_FILES])
        note = f"Other files ({len(others)}), which load_skill can read but not run: {listed}"
        return f"{skill.instructions}\n\n{note}"
    name, _, path = name.partition("/")
    if name in skills and path in other_files(skills[name]):
        return text_of(skills[name].folder / path)
    raise ValueError(f"There is no such skill or file. The skills are: {', '.join(skills)}.")


FLAGS = {"--skills DIR": "a folder of your own skills", "--send-all": "send every skill in full"}

with start(__file__, stores=True, flags=FLAGS) as lesson:
    AgnoInstrumentor().instrument()

    folder = Path(lesson.options.get("--skills", SAMPLES)).expanduser().resolve()
    if not (skills := find_skills(folder)):
        show_step("No skills", f"{folder} has no usable SKILL.md. Give --skills another folder.")
        sys.exit(2)

    # Each line is the call to make. Given bare names, a small model takes them for tools.
    menu = "\n".join(f'- load_skill("{name}"): {one.description}' for name, one in skills.items())
    in_full = "\n\n".join(f"Skill {skill.name}:\n{skill.instructions}" for skill in skills.values())
    # A token is about 4 characters of English. The line after each reply has the true count.
    sizes = f"about {len(menu) // 4:,} tokens to list, and {len(in_full) // 4:,} to send in full"
    show_step("Skills", f"{len(skills)} found: {sizes}")

    send_all = "--send-all" in lesson.flags
    agent = Agent(
        name="Helpful Assistant",
        model=OpenAIChat(id=model_id()),
        system_message=f"{ROLE}\n\n{in_full}" if send_all else f"{ROLE} {HOW_TO_LOAD}\n\n{menu}",
        resolve_in_context=False,  # or Agno would take a skill's $5 or {name} for a template
        tools=[] if send_all else [load_skill],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,  # a window would drop a loaded skill, and break the cache
    )
    lesson.chat(agent, read_ahead=True)
