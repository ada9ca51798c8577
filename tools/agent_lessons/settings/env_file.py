"""Reads a .env file, and refuses one that python-dotenv would misread without a word."""

from collections.abc import Collection
import difflib
import io
from pathlib import Path
import re

from agent_lessons.kit.errors import UsageError
from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

# What other tools call the same settings.
_OTHER_NAMES = {
    "OPENAI_API_BASE": "OPENAI_BASE_URL",
    "OPENAI_MODEL": "OPENAI_MODEL_ID",
    "ANTHROPIC_MODEL": "ANTHROPIC_MODEL_ID",
}


def read_env_file(path: Path, known: Collection[str]) -> dict[str, str]:
    """Return the file's values, less the blank ones. `known` names are checked for typos."""
    not_utf8 = UsageError(f"{path} is not UTF-8 text. Open it in an editor and save it as UTF-8.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Fix or remove it.") from None
    if "\0" in text:
        raise not_utf8

    bindings = list(parse_stream(io.StringIO(text)))
    names = {binding.key for binding in bindings}
    for binding in bindings:
        if problem := _problem(binding, known, names):
            source = binding.original.string
            blank_lines = source[: len(source) - len(source.lstrip())].count("\n")
            # The line itself may hold a key, so only its number is shown.
            raise UsageError(f"{path}, line {binding.original.line + blank_lines}: {problem}")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def unquoted(value: str) -> str:
    """Windows' `set NAME="value"` keeps the quotes, and word processors curl them."""
    quoted = re.fullmatch("[\"'\u2018\u201c](.*)[\"'\u2019\u201d]", value)
    return (quoted[1] if quoted else value).strip()


def _problem(binding: Binding, known: Collection[str], names: Collection[str | None]) -> str:
    name, value = binding.key, binding.value
    if binding.error or (name and value is None):
        return "this is not NAME=value, or a quote is not closed. Correct or remove the line."
    if name is None or value is None:
        return ""
    if name not in known:
        bare = re.sub(r"^\$ENV:|\W", "", name.upper())
        close = difflib.get_close_matches(_OTHER_NAMES.get(bare, bare), known, 1, cutoff=0.9)
        if close and close[0] not in names:
            return f"the course has no setting of this name. Write it as {close[0]}."
        return ""
    if "\n" in binding.original.string.strip():
        return f"the quote after {name}= is not closed on its line. Close it."
    if re.search("[\0-\x1f]", value) and re.search(r'=\s*".*\\', binding.original.string):
        return (
            f"in double quotes, a backslash in {name} becomes a control character. "
            "Use single quotes or forward slashes."
        )
    return ""
