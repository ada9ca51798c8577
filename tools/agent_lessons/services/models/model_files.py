"""Finds the local model's GGUF file, and fetches or builds it the first time."""

from dataclasses import dataclass, replace
import hashlib
import json
from pathlib import Path
import re
import shutil
import time
from typing import TYPE_CHECKING, Literal

from agent_lessons import console
from agent_lessons.kit.errors import LessonError, UsageError
from agent_lessons.settings import Settings, make_folder
from filelock import FileLock, Timeout

if TYPE_CHECKING:
    from agent_lessons.services.models.hub import HubFile


class CannotConvertError(LessonError):
    """Raised before any weights are downloaded."""


@dataclass(frozen=True)
class Recipe:
    """How to get one quantisation of a supported model: ready-made, or else converted here."""

    repo: str
    quantisation: str
    ready: str  # owner/repo/file.gguf
    size_ratio: float  # the converted file's size over the safetensors'
    thinks: bool = True


_SMOLLM3, _SMOLLM2 = "HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGER, SMALLER = f"{_SMOLLM3}:Q8_0", f"{_SMOLLM3}:Q4_K_M"
SUPPORTED = {
    LARGER: Recipe(_SMOLLM3, "Q8_0", "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q8_0.gguf", 0.54),
    SMALLER: Recipe(_SMOLLM3, "Q4_K_M", "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf", 0.32),
    f"{_SMOLLM3}:Q4_0": Recipe(_SMOLLM3, "Q4_0", "", 0.31),
    _SMOLLM2: Recipe(
        _SMOLLM2, "Q8_0", f"{_SMOLLM2}-GGUF/smollm2-360m-instruct-q8_0.gguf", 0.54, thinks=False
    ),
}
_HOW_TO_SKIP = (
    "To skip it, press Ctrl-C and put OPENAI_API_KEY in .env, or for Ollama, OPENAI_BASE_URL and "
    "OPENAI_MODEL_ID. Lessons 02 and 03 read ANTHROPIC_* instead. .env.example shows how.\n"
    "Or be the model yourself, with no download and no key: `uv run lessons play 09`."
)


@dataclass(frozen=True)
class LocalModel:
    name: str
    path: Path
    hub_gguf: str = ""  # owner/repo/file.gguf, if there is one to download
    recipe: Recipe | None = None  # set for a supported model
    job: Literal["chat", "embedding", "reranking"] = "chat"
    otherwise: "LocalModel | None" = None  # if this one can be neither downloaded nor converted

    @property
    def is_ours(self) -> bool:
        """Whether the course fetches and checks the file, which it does not for a learner's own."""
        return bool(self.hub_gguf or self.recipe)

    @property
    def key(self) -> str:
        return hashlib.sha256(bytes(self.path)).hexdigest()[:8]


def chosen_model(settings: Settings) -> LocalModel:
    """What LESSONS_LOCAL_MODEL names. Nothing is downloaded."""
    value, models = settings.local_model, settings.cache / "models"
    if value == _SMOLLM3:
        default, larger = _supported(SMALLER, models), _supported(LARGER, models)
        has_stood_in = larger.path.exists() and not default.path.exists()
        return larger if has_stood_in else replace(default, otherwise=larger)
    if value in SUPPORTED:
        return _supported(value, models)
    path = Path(value).expanduser()
    if path.is_file():
        return LocalModel(path.stem, path.resolve())
    if re.fullmatch(r"(\w[\w.-]*/){2,}\w[\w.-]*\.gguf", value):
        return LocalModel(path.stem, models / value.replace("/", "--"), value)
    raise UsageError(
        f"LESSONS_LOCAL_MODEL is {value}, and there is no such file. Set it to a GGUF file, "
        f"to owner/repo/file.gguf on the hub, or to one of {', '.join(SUPPORTED)}."
    )


def embedding_model(settings: Settings) -> LocalModel:
    recipe = Recipe("sentence-transformers/all-MiniLM-L6-v2", "F32", "", 1)
    name = recipe.repo.split("/")[1]
    return LocalModel(name, settings.cache / "models" / f"{name}.gguf", "", recipe, "embedding")


def reranking_model(settings: Settings) -> LocalModel:
    recipe = Recipe("cross-encoder/ms-marco-MiniLM-L6-v2", "F32", "", 1)
    name = recipe.repo.split("/")[1]
    return LocalModel(name, settings.cache / "models" / f"{name}.npz", "", recipe, "reranking")


def _supported(value: str, models: Path) -> LocalModel:
    name, recipe = value.split("/")[1].replace(":", "-"), SUPPORTED[value]
    return LocalModel(name, models / f"{name}.gguf", recipe.ready, recipe)


def ensure_file(model: LocalModel) -> None:
    """Leave a whole, checked file at `model.path`."""
    if not model.is_ours:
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
    from agent_lessons.services.models.hub import sha256

    checksum = model.path.with_suffix(".sha256")
    return checksum.exists() and checksum.read_bytes() == sha256(model.path).encode()


def _fetch(model: LocalModel) -> None:
    from agent_lessons.services.models import hub

    folder = make_folder(model.path.with_suffix(".download"), "LESSONS_CACHE")
    if ready := _ready_file(model):
        [finished] = _download(model, [ready], folder, 0)
    else:
        finished = _build(model, folder)
    model.path.with_suffix(".sha256").write_bytes(hub.sha256(finished).encode())
    finished.replace(model.path)
    shutil.rmtree(folder)


def _ready_file(model: LocalModel) -> "HubFile | None":
    """The GGUF file on the hub, or None if the model has to be converted here."""
    from agent_lessons.services.models import hub

    if not model.hub_gguf:
        return None
    owner, repo, name = model.hub_gguf.split("/", 2)
    try:
        return hub.look_up(f"{owner}/{repo}", name)
    except hub.NotOnHubError:
        if not model.recipe:
            raise
        return None


def _build(model: LocalModel, folder: Path) -> Path:
    from agent_lessons.services.models import hub
    from agent_lessons.services.models.convert import convert, k_quantiser
    from agent_lessons.services.models.convert_bert import convert_bert
    from agent_lessons.services.models.cross_encoder import pack

    assert model.recipe
    repo, recipe = model.recipe.repo, model.recipe
    if recipe == SUPPORTED[SMALLER] and not k_quantiser():
        raise CannotConvertError(
            f"Hugging Face does not serve {model.hub_gguf}, and this machine's llama.cpp cannot "
            f"make it. Set LESSONS_LOCAL_MODEL={LARGER}, which can be made anywhere."
        )
    try:
        index = hub.download(hub.look_up(repo, "model.safetensors.index.json"), folder, int)
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except hub.NotOnHubError:
        shards = ["model.safetensors"]
    files = [hub.look_up(repo, name) for name in ("config.json", "tokenizer.json", *shards)]
    weights = sum(file.size for file in files[2:])
    draft = folder / "converted.part"
    draft.unlink(missing_ok=True)
    if model.hub_gguf:
        console.note("There is no ready GGUF file to download, so it will be converted here.")
    _download(model, files, folder, int(weights * recipe.size_ratio))
    if model.job != "chat":
        (convert_bert if model.job == "embedding" else pack)(folder, draft)  # in under a second
        return draft
    started = time.monotonic()
    with console.progress_bar() as bar:
        task = bar.add_task("Converting ", total=weights)
        convert(folder, draft, recipe.quantisation, lambda done: bar.advance(task, done))
        bar.update(task, completed=weights)
    console.note(f"Converted in {time.monotonic() - started:.0f} s. Only the result is kept.")
    return draft


def _download(model: LocalModel, files: list["HubFile"], folder: Path, extra: int) -> list[Path]:
    """Say what it costs, check that it fits with `extra` bytes to spare, then download."""
    from agent_lessons.services.models import hub

    total = sum(file.size for file in files)
    missing = sum(file.bytes_missing(folder) for file in files)
    kind, size = "local" if model.job == "chat" else model.job, f"{missing / 1e9:.1f} GB"
    cost = f"The {kind} model, {model.name}, is a one-time download of {size} into {folder.parent}."
    console.note(f"{cost}\n{_HOW_TO_SKIP}" if model.job == "chat" else cost, style="none")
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
