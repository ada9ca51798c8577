"""Finds the local model's GGUF file, and fetches or builds it the first time."""

from dataclasses import dataclass
import hashlib
import json
from pathlib import Path
import re
import shutil
import time
from typing import TYPE_CHECKING

from agent_lessons import console
from agent_lessons.errors import LessonError, UsageError
from agent_lessons.settings import DEFAULT_LOCAL_MODEL, Settings, make_folder
from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from agent_lessons.services.hub import HubFile


@dataclass(frozen=True)
class Recipe:
    """How to get a supported model: ready-made, or else converted from its safetensors."""

    ready: str
    quantisation: str
    size_ratio: float  # the converted file's size over the safetensors'
    thinks: bool


SUPPORTED = {
    DEFAULT_LOCAL_MODEL: Recipe("ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf", "Q4_0", 0.31, True),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Recipe(
        "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF/smollm2-360m-instruct-q8_0.gguf",
        "Q8_0",
        0.54,
        False,
    ),
}


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    hub_gguf: str = ""  # owner/repo/file.gguf; blank for a file of the learner's own
    source_repo: str = ""  # set for a supported model

    @property
    def key(self) -> str:
        return hashlib.sha256(bytes(self.path)).hexdigest()[:8]


def chosen_model(settings: Settings) -> LocalModel:
    """What LESSONS_LOCAL_MODEL names. Nothing is downloaded."""
    value, models = settings.local_model, settings.cache / "models"
    if recipe := SUPPORTED.get(value):
        name = value.split("/")[1]
        return LocalModel(name, models / f"{name}.gguf", recipe.ready, value)
    path = Path(value).expanduser()
    if path.is_file():
        return LocalModel(path.stem, path.resolve())
    if re.fullmatch(r"(\w[\w.-]*/){2,}\w[\w.-]*\.gguf", value):
        return LocalModel(path.stem, models / value.replace("/", "--"), value)
    raise UsageError(
        f"LESSONS_LOCAL_MODEL is {value}, and there is no such file. Set it to a GGUF file, "
        f"to owner/repo/file.gguf on the hub, or to {' or '.join(SUPPORTED)}."
    )


def ensure_file(model: LocalModel) -> None:
    """Leave a whole, checked file at `model.path`."""
    if not model.hub_gguf:
        return
    make_folder(model.path.parent, "LESSONS_CACHE")
    lock = FileLock(model.path.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with console.working(f"Waiting for another lesson that is preparing {model.name}"):
            lock.acquire()
    try:
        if model.path.exists() and not is_intact(model):
            console.warn(f"{model.path} is damaged, so it is being fetched again.")
            model.path.unlink()
        if not model.path.exists():
            _fetch(model)
    except OSError as error:
        raise LessonError(
            f"Cannot write the model to {model.path.parent}: {error.strerror or error}. "
            "Free some space, or set LESSONS_CACHE to another folder."
        ) from None
    finally:
        lock.release()


def is_intact(model: LocalModel) -> bool:
    """llama.cpp loads a file with damaged weights and talks nonsense, so compare its checksum."""
    from agent_lessons.services.hub import sha256

    checksum = model.path.with_suffix(".sha256")
    return checksum.exists() and checksum.read_bytes() == sha256(model.path).encode()


def _fetch(model: LocalModel) -> None:
    from agent_lessons.services import hub

    folder = make_folder(model.path.with_suffix(".download"), "LESSONS_CACHE")
    try:
        owner, repo, name = model.hub_gguf.split("/", 2)
        [finished] = _download(model, [hub.look_up(f"{owner}/{repo}", name)], folder, 0)
    except hub.NotOnHubError:
        if not model.source_repo:
            raise
        finished = _build(model, folder)
    model.path.with_suffix(".sha256").write_bytes(hub.sha256(finished).encode())
    finished.replace(model.path)
    shutil.rmtree(folder)


def _build(model: LocalModel, folder: Path) -> Path:
    from agent_lessons.services import hub
    from agent_lessons.services.convert import convert

    repo, recipe = model.source_repo, SUPPORTED[model.source_repo]
    try:
        index = hub.download(hub.look_up(repo, "model.safetensors.index.json"), folder, int)
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except hub.NotOnHubError:
        shards = ["model.safetensors"]
    files = [hub.look_up(repo, name) for name in ("config.json", "tokenizer.json", *shards)]
    weights = sum(file.size for file in files[2:])
    draft = folder / "converted.part"
    draft.unlink(missing_ok=True)
    console.note("The hub has no ready GGUF for us, so the model will be converted here.")
    _download(model, files, folder, int(weights * recipe.size_ratio))
    started = time.monotonic()
    with console.progress_bar() as bar:
        task = bar.add_task("Converting ", total=weights)
        convert(folder, draft, recipe.quantisation, lambda done: bar.advance(task, done))
        bar.update(task, completed=weights)
    console.note(f"Converted in {time.monotonic() - started:.0f} s. Only the result is kept.")
    return draft


def _download(model: LocalModel, files: list["HubFile"], folder: Path, extra: int) -> list[Path]:
    """Say what it costs, check that it fits with `extra` bytes to spare, then download."""
    from agent_lessons.services import hub

    total = sum(file.size for file in files)
    missing = sum(file.bytes_missing(folder) for file in files)
    console.note(
        f"The local model, {model.name}, is a one-time download of {missing / 1e9:.1f} GB into "
        f"{folder.parent}.\nTo skip it, press Ctrl-C and put OPENAI_API_KEY in .env, or for "
        "Ollama, OPENAI_BASE_URL and OPENAI_MODEL_ID. Lessons 02 and 03 read ANTHROPIC_* instead. "
        ".env.example shows how.",
        style="none",
    )
    if (free := shutil.disk_usage(folder).free) < missing + extra:
        raise LessonError(
            f"The model needs {(missing + extra) / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is "
            "free. Free some space, or set LESSONS_CACHE to a folder on another disk."
        )
    started = time.monotonic()
    with console.progress_bar() as bar:
        task = bar.add_task("Downloading", total=total, completed=total - missing)
        paths = [hub.download(file, folder, lambda done: bar.advance(task, done)) for file in files]
    console.note(f"Downloaded in {time.monotonic() - started:.0f} s.")
    return paths
