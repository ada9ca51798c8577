"""`lessons init`: an editable copy of the course, which needs no other copy to run."""

from collections.abc import Iterator
from pathlib import Path
import shutil

from agent_lessons.catalog import ORIGINALS, PACKAGE
from agent_lessons.kit.errors import UsageError
from agent_lessons.text import count, printable

# What a copy holds besides this package. The wheel's build hook reads the same list.
MANIFEST = Path(__file__).with_name("manifest.txt")


def init(folder: Path) -> int:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder for the course.")
    written = kept = 0
    for source, place in _course_files():
        target = folder / place
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with source.open("rb") as original, target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
            written += 1
        except FileExistsError:
            kept += 1
    already = f", and left {kept:,} that were already there as they are" if kept else ""
    print(printable(f"Wrote {count(written, 'file')} to {folder}{already}."))
    print("In that folder, run: uv run 09-basic-agent.py")
    return 0


def listed_files() -> Iterator[Path]:
    for pattern in MANIFEST.read_text(encoding="utf-8").split():
        yield from ORIGINALS.glob(pattern)


def _course_files() -> Iterator[tuple[Path, Path]]:
    yield from ((path, path.relative_to(ORIGINALS)) for path in listed_files())
    for path in PACKAGE.rglob("*"):
        place = path.relative_to(PACKAGE)
        if path.is_file() and not {"bundled", "__pycache__"} & set(place.parts):
            yield path, Path("tools", PACKAGE.name, place)
