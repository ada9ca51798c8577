"""The settings as a command needs them."""

from pathlib import Path

from agent_lessons import catalog, console
from agent_lessons.settings import Settings, export, load_settings


def course_settings(folder: Path | None = None) -> Settings:
    """Loaded, exported and remarked on. `folder` is where .env may be, if not the course's."""
    loaded = load_settings(folder or catalog.course_folder())
    export(loaded)
    for note in loaded.notes:
        console.note(note)
    return loaded
