"""Checks each thing that a lesson needs, and says how to fix it. It downloads nothing."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
import os
from pathlib import Path
import platform
import re
import shutil
from urllib.parse import urlsplit

from agent_lessons import catalog
from agent_lessons.console import out
from agent_lessons.kit.errors import LessonError
from agent_lessons.services import endpoint, phoenix
from agent_lessons.services.background import port_is_taken
from agent_lessons.services.models.model_files import chosen_model, is_intact
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Api, Settings, export, load_settings
from agent_lessons.storage.connection import place, sqlite_file
from agent_lessons.storage.database import open_database
from agent_lessons.text import printable, redacted
from agent_lessons.upkeep.doctor.probes import NEEDS, probe
from rich.text import Text

_ROOM_FOR_DATA = 200e6
_ROOM_FOR_THE_MODEL = 9.6e9  # the safetensors and the converted file, side by side


def doctor() -> int:
    packages = ", ".join(f"{name} {version(name)}" for name in ("agent-lessons", "agno", "openai"))
    _line("", "Versions", f"{packages}, Python {platform.python_version()}, {platform.platform()}")
    try:
        settings = load_settings(catalog.course_folder())
    except LessonError as error:
        _line("FIX", "Settings", str(error))
        return error.exit_status
    export(settings)
    # Names and places only: any value might be private.
    sources = [f"{name} is set in {source}" for name, source in settings.sources.items()]
    for line in [*sources, *settings.notes] or ["none is set, so the defaults apply"]:
        _line("ok", "Settings", line)

    checks: list[tuple[str, Callable[[Settings], str]]] = [("Model", partial(_model, "openai"))]
    checks += [("Model", partial(_model, "anthropic"))] if "anthropic" in settings.endpoints else []
    checks += [("Phoenix", _phoenix), ("Database", _database), ("Disk", _disk)]
    healthy = True
    for name, check in checks:
        try:
            _line("ok", name, check(settings))
        except (LessonError, OSError) as error:
            _line("FIX", name, str(error))
            healthy = False
    return int(not healthy)


def _line(verdict: str, name: str, words: str) -> None:
    words = re.sub(
        re.escape(str(Path.home())) + r"(?![^\s/\\])", "~", redacted(words, words_too=True)
    )
    mark = (f"{verdict:5}", "green" if verdict == "ok" else "bold red")
    out.print(Text.assemble(mark, (f"{name:10}", "bold"), printable(words)), soft_wrap=True)


def _model(api: Api, settings: Settings) -> str:
    may_think, is_local = True, api not in settings.endpoints
    if is_local:
        model = chosen_model(settings)
        may_think = not model.recipe or model.recipe.thinks
        if not model.path.exists():
            return f"{model.name} is not downloaded yet. The first lesson will fetch it."
        if model.is_ours and not is_intact(model):
            raise LessonError(f"{model.path} is damaged. Run `lessons down`, then `lessons up`.")
    found = endpoint.connect(settings, api)
    name, problems = endpoint.describe(settings, api, found), probe(api, may_think, is_local)
    if "chat" in problems:
        raise LessonError(problems["chat"])
    for need, problem in problems.items():
        _line("note", "Model", f"{NEEDS[need]} failed: {problem}")
    lessons = {n: needs for n, (its_api, needs) in catalog.needs().items() if its_api == api}
    works = [number for number, needs in lessons.items() if not needs & set(problems)]
    verdict = f"Lessons that will work: {' '.join(works)}."
    if problems:
        fails = " ".join(number for number in lessons if number not in works)
        raise LessonError(f"{name}, answered. {verdict} For {fails}, choose another model.")
    return f"{name}, answered. {verdict}"


def _phoenix(settings: Settings) -> str:
    api = PhoenixApi(settings)
    if api.answers():
        api.check_key()
        return f"answers at {api.url}"
    if not settings.starts_phoenix:
        raise LessonError(phoenix.why_absent(settings))
    if phoenix.is_ours_and_alive(settings):
        return f"is starting. Its log is {phoenix.service_for(settings).log}"
    if port_is_taken(port := urlsplit(api.url).port or 0):
        raise phoenix.port_held(port)
    return "is stopped. The next lesson will start it."


def _database(settings: Settings) -> str:
    file = sqlite_file(settings)
    if file and not file.exists():
        return f"{file} will be created by the first lesson that stores"
    open_database(settings)
    return f"{place(settings)} can be read and written"


def _disk(settings: Settings) -> str:
    needs = [("LESSONS_HOME", settings.home, _ROOM_FOR_DATA)]
    if "openai" not in settings.endpoints and not chosen_model(settings).path.exists():
        needs.append(("LESSONS_CACHE", settings.cache, _ROOM_FOR_THE_MODEL))
    reports = []
    for setting, folder, needed in needs:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise LessonError(f"{existing} is not a folder you can write to. Set {setting} to one.")
        free = shutil.disk_usage(existing).free
        reports.append(f"{free / 1e9:.1f} GB is free for {folder}")
        if free < needed:
            raise LessonError(
                f"Only {reports[-1]}, and up to {needed / 1e9:.1f} GB is needed. "
                f"Free some space, or set {setting} to a folder on another disk."
            )
    return "; ".join(reports)
