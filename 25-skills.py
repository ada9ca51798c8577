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

import posixpath
import sys

from agent_lessons import DATA, model_settings, show_step, start
from agent_lessons.kit.agents import report_errors
from agent_lessons.kit.skills import find_skills, text_of
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
from openinference.instrumentation.agno import AgnoInstrumentor

MOST_FILES = 30  # that are named after a skill's instructions
ROLE = "You are a helpful assistant. Keep replies short."
HOW_TO_LOAD = """Each skill below has instructions that you have not seen. When a request fits a \
skill, load it with load_skill before you answer, and then follow it."""


def load_skill(name: str) -> str:
    """Get the instructions of a listed skill, by its name."""
    if not (skill := skills.get(name)):
        return other_file(posixpath.normpath(name))
    if not skill.files:
        return skill.instructions
    # The same idea again: a skill's other files are named here, and sent only if asked for.
    listed = ", ".join(list(skill.files)[:MOST_FILES])
    note = f"Other files ({len(skill.files)}), which load_skill can read but not run: {listed}"
    return f"{skill.instructions}\n\n{note}"


def other_file(name: str) -> str:
    """By its full name, such as pdf/references/forms.md, or as its skill links to it."""
    found = {
        full_name: file
        for skill in skills.values()
        for full_name, file in skill.files.items()
        if full_name in (name, f"{skill.name}/{name}")
    }
    if not found:
        raise ValueError(f"There is no such skill or file. The skills are: {', '.join(skills)}.")
    if len(found) > 1:
        raise ValueError(f"Say which you mean: {', '.join(found)}.")
    return text_of(*found.values())


FLAGS = {"--skills DIR": "a folder of your own skills", "--send-all": "send every skill in full"}

with start(__file__, stores=True, flags=FLAGS) as lesson:
    AgnoInstrumentor().instrument()

    skills = find_skills(lesson.options.get("--skills", DATA / "skills"), report=show_step)

    # Each line is the call to make. Given bare names, a small model takes them for tools.
    menu = "\n".join(f'- load_skill("{name}"): {one.description}' for name, one in skills.items())
    in_full = "\n\n".join(f"Skill {skill.name}:\n{skill.instructions}" for skill in skills.values())
    # A token is about 4 characters of English. The line after each reply has the true count.
    sizes = f"about {len(menu) // 4:,} tokens to list, and {len(in_full) // 4:,} to send in full"
    show_step("Skills", f"{len(skills)} found: {sizes}")
    for name, skill in skills.items():
        if (size := len(skill.instructions) // 4) > 5_000:
            show_step("Large", f"{name} has about {size:,} tokens. Split it, for a small model.")

    send_all = "--send-all" in lesson.flags
    agent = Agent(
        name="Helpful Assistant",
        model=OpenAILike(**model_settings()),
        system_message=f"{ROLE}\n\n{in_full}" if send_all else f"{ROLE} {HOW_TO_LOAD}\n\n{menu}",
        resolve_in_context=False,  # or Agno would take a skill's $5 or {name} for a template
        tools=[] if send_all else [load_skill],
        tool_hooks=[report_errors],
        db=lesson.db,
        user_id=lesson.user_id,
        session_id=lesson.session_id,
        add_history_to_context=True,
        num_history_runs=sys.maxsize,  # a window would drop a loaded skill, and break the cache
    )
    lesson.chat(agent, read_ahead=True)
