"""One lesson as the files of a project: its code, its data, its tests and what it depends on."""

import ast
from collections.abc import Iterable, Iterator
import re
from string import Template
import tomllib

from agent_lessons.catalog import ORIGINALS, PACKAGE, LessonFile
from agent_lessons.kit.errors import UsageError
from agent_lessons.projects.copying import TEMPLATE, imported, standing_alone
from packaging.requirements import Requirement

_HOMES = {
    **dict.fromkeys(("DATA", "client_limits", "model_id", "model_settings"), "settings"),
    **dict.fromkeys(("Lesson", "show_step", "start", "turn"), "start"),
    "TurnFailed": "kit.errors",
    "calculate": "kit.arithmetic",
}
# Methods in start_agno.py that a project gets only if its lesson uses them.
_RARE = (
    *("achat", "server_key", "embedder_settings", "reranker_settings"),
    *("searched", "dataset_name", "phoenix"),
)
# What a module needs, where its name does not say so.
_PACKAGES = {
    "agno.db.postgres": "psycopg",
    "agno.db.sqlite": "agno[sqlite]",
    "agno.models.openai": "openai",
    "agno.tools.mcp": "agno[mcp] caio cryptography",  # the last two are held back, for their wheels
    "dotenv": "python-dotenv",
    "fastapi.Form": "python-multipart",
    "markdown_it": "markdown-it-py",
    "openinference": "opentelemetry-instrumentation",  # with no bound, uv picks a very old release
    "phoenix.client": "arize-phoenix-client",
    "yaml": "pyyaml",
}


def files_of(lesson: LessonFile, project: str) -> dict[str, bytes]:
    if lesson.number == "01":
        raise UsageError(
            "Lesson 01 only echoes, so it has no agent to take. The nearest that has is --from 02."
        )
    source = lesson.path.read_text(encoding="utf-8")
    has = {
        "agno": "from agno." in source,
        "stores": "stores=True" in source,
        "embeds": "embedder_settings" in source,
        "reranks": "reranker_settings" in source,
        "api": "MY_API_KEY" in source,
    }
    flags = {"--format dotenv": True, "--embeddings": has["embeds"], "--reranker": has["reranks"]}
    code = {"agent.py": _with_its_own_docstring(source, lesson), "test_agent.py": _tests(lesson)}
    homes = _HOMES
    if has["agno"]:
        code["start_agno.py"] = _without_unused_methods(_read("start_agno.py"), source)
        homes = homes | dict.fromkeys(("Lesson", "start"), "start_agno")
    texts = standing_alone(code, homes)
    ours = tomllib.loads((ORIGINALS / "pyproject.toml").read_text(encoding="utf-8"))
    modules = {module for name, text in texts.items() for module in imported(name, text)}
    needed = _requirements(modules, ours["project"]["dependencies"])
    blanks = {
        "number": lesson.number,
        "idea": lesson.idea,
        "api": "ANTHROPIC" if 'api="anthropic"' in source else "OPENAI",
        "env_flags": " ".join(flag for flag, is_needed in flags.items() if is_needed),
        "dependencies": "\n".join(f'  "{line}",' for line in needed),
        "pytest": next(line for line in ours["dependency-groups"]["dev"] if "pytest>" in line),
    }
    data = dict(_data(texts))
    for form in TEMPLATE.glob("*.in"):
        texts[form.stem] = Template(_paragraphs(_read(form.name), has)).substitute(blanks)
    return {name: text.replace("my-agent", project).encode() for name, text in texts.items()} | data


def _read(name: str) -> str:
    return (TEMPLATE / name).read_text(encoding="utf-8")


def _with_its_own_docstring(source: str, lesson: LessonFile) -> str:
    """A project has none of the course's tools, and none of its commands such as /sent."""
    docstring, end, rest = source.partition('\n"""\n')
    reset = "Delete files/, if there is one, and the project in Phoenix."
    docstring = re.sub(r"uv run tools/reset_data\.py.*", reset, docstring)
    docstring = re.sub(
        r"\n +uv run tools/.*|\s+Then type /.*|, and (type )?/sent[^.]*", "", docstring
    )
    docstring = docstring.replace("the course's ", "the ")
    return docstring.replace(lesson.path.name, "agent.py") + end + rest


def _tests(lesson: LessonFile) -> str:
    opening, *tests = _read("test_agent.py").split("\n\n# For ")
    marked = (test.split("\n", 1) for test in tests)
    return "\n\n".join([opening, *(test for its, test in marked if lesson.number in its.split())])


def _without_unused_methods(module: str, lesson: str) -> str:
    lines = module.split("\n")
    uses = re.findall(r"\blesson\.(\w+)", lesson)
    functions = (ast.FunctionDef, ast.AsyncFunctionDef)
    methods = [node for node in ast.walk(ast.parse(module)) if isinstance(node, functions)]
    for node in sorted(methods, key=lambda node: -node.lineno):
        if node.name in _RARE and node.name not in uses:
            first = node.lineno - len(node.decorator_list)
            del lines[first - 2 : node.end_lineno]  # with the empty line above it
    return "\n".join(lines)


def _paragraphs(text: str, has: dict[str, bool]) -> str:
    """One that opens with a mark, such as [stores], is only for a lesson that has that."""
    parts = (re.fullmatch(r"(?s)(?:\[(\w+)\](?=\S))?(.*)", part) for part in text.split("\n\n"))
    kept = [part[2] for part in parts if part and has.get(part[1], True)]
    return "\n\n".join(kept).rstrip() + "\n"


def _data(code: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """Each file or folder of data/ that the code names, and each page that lies beside a module."""
    found = []
    for name, text in code.items():
        for part in re.findall(r'(?:DATA|"data") / "([\w.-]+)"', text):
            found += [PACKAGE / "data" / part, *(PACKAGE / "data" / part).rglob("*")]
        for part in re.findall(r'with_name\("([\w.-]+)"\)', text):
            found.append((PACKAGE / name).with_name(part))
    for path in found:
        if path.is_file() and "__pycache__" not in path.parts:
            yield path.relative_to(PACKAGE).as_posix(), path.read_bytes()


def _requirements(modules: Iterable[str], ours: list[str]) -> Iterator[str]:
    """Those of the course's that give these modules, with the course's bounds."""
    names = set()
    for module in modules:
        parts = module.split(".")
        for length in range(1, len(parts) + 1):
            start = ".".join(parts[:length])
            names |= {re.sub("[._]", "-", start), *_PACKAGES.get(start, "").split()}
    for line in ours:
        requirement = Requirement(line)
        if requirement.name == "agno" and "agno" in names:
            extras = [extra for extra in sorted(requirement.extras) if f"agno[{extra}]" in names]
            yield re.sub(r"\[.*\]", f"[{','.join(extras)}]", line)
        elif requirement.name == "opentelemetry-exporter-otlp":  # without gRPC
            yield line.replace("otlp", "otlp-proto-http")
        elif requirement.name in names:
            yield line
