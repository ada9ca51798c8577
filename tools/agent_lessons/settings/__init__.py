"""The environment and .env, read once into one checked object."""

from collections.abc import Mapping
from dataclasses import dataclass, field
import getpass
import os
from pathlib import Path
import re
import unicodedata
from urllib.parse import unquote

from agent_lessons.kit.errors import UsageError
from agent_lessons.settings import addresses, proxies
from agent_lessons.settings.endpoints import DEFAULT_MODEL_IDS as DEFAULT_MODEL_IDS
from agent_lessons.settings.endpoints import Api as Api
from agent_lessons.settings.endpoints import Endpoint as Endpoint
from agent_lessons.settings.endpoints import Endpoints, checked_key
from agent_lessons.settings.env_file import read_env_file, unquoted
from agent_lessons.text import keep_secret
import platformdirs

NAMES = (
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "OPENAI_MODEL_ID",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL_ID",
    "PHOENIX_COLLECTOR_ENDPOINT",
    "PHOENIX_API_KEY",
    "PHOENIX_PORT",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "LESSONS_DATABASE_URL",
    "LESSONS_EMBEDDING_URL",
    "LESSONS_EMBEDDING_MODEL_ID",
    "LESSONS_RERANK_URL",
    "LESSONS_RERANK_MODEL_ID",
    "MY_API_KEY",
    "LESSONS_HOME",
    "LESSONS_CACHE",
    "LESSONS_LOCAL_MODEL",
    "LESSONS_TIMEOUT",
    "LESSONS_USER",
)
DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM3-3B"
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Settings:
    endpoints: Endpoints  # an API that is missing here uses the local model
    local_model: str
    embedder: Endpoint | None  # None for the local embedding model
    reranker: Endpoint | None
    timeout: int | None
    phoenix_url: str
    phoenix_key: str = field(repr=False)
    starts_phoenix: bool
    database_url: str = field(repr=False)
    home: Path
    cache: Path
    user: str
    from_file: Mapping[str, str] = field(repr=False)  # the values of .env that are in force
    sources: Mapping[str, str]  # where each setting that is set came from
    notes: tuple[str, ...]

    @property
    def shares_database(self) -> bool:
        return not self.database_url.startswith("sqlite")


def load_settings(lesson_folder: Path | None = None) -> Settings:
    """Read the environment, then .env in the current folder or else in `lesson_folder`."""
    path, notes = _find_env_file(lesson_folder)
    in_file = read_env_file(path, NAMES) if path else {}
    in_shell = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    notes += [
        f"{name} is set in your shell too, and that value wins over the one in .env."
        for name in NAMES
        if name in in_file and in_shell.get(name, in_file[name]) != in_file[name]
    ]
    merged = in_file | in_shell
    values = {name: given for name in NAMES if (given := unquoted(merged.get(name, "")))}
    for name, value in merged.items():
        if name.endswith("_API_KEY"):  # a tool's too
            keep_secret(value)
        if name.startswith("OTEL_") and name.endswith("_HEADERS"):
            for header in unquote(value).split(","):
                keep_secret(header.partition("=")[2].removeprefix("Bearer ").strip())

    def folder(name: str, default: Path) -> Path:
        # A relative path in .env starts at that file, so that it means one place from anywhere.
        base = path.parent if path and name not in in_shell else Path.cwd()
        return base / os.path.expanduser(values[name]) if name in values else default  # noqa: PTH111

    home = folder("LESSONS_HOME", platformdirs.user_data_path("agent-lessons", appauthor=False))
    port = _number(values, "PHOENIX_PORT", 65535) or 6006
    collector = values.get("PHOENIX_COLLECTOR_ENDPOINT")
    database = values.get("LESSONS_DATABASE_URL")
    return Settings(
        endpoints=Endpoints(values),
        local_model=values.get("LESSONS_LOCAL_MODEL", DEFAULT_LOCAL_MODEL),
        embedder=_small_model(values, "LESSONS_EMBEDDING", "/embeddings"),
        reranker=_small_model(values, "LESSONS_RERANK", "/rerank"),
        timeout=_number(values, "LESSONS_TIMEOUT", 86400),
        phoenix_url=addresses.root_url(
            "PHOENIX_COLLECTOR_ENDPOINT", collector or f"127.0.0.1:{port}"
        ),
        phoenix_key=checked_key(values, "PHOENIX_API_KEY"),
        starts_phoenix=collector is None,
        database_url=addresses.database_url(
            "LESSONS_DATABASE_URL", database or f"sqlite:///{home / 'lessons.db'}"
        ),
        home=home,
        cache=folder(
            "LESSONS_CACHE", platformdirs.user_cache_path("agent-lessons", appauthor=False)
        ),
        user=checked_name("LESSONS_USER", values.get("LESSONS_USER") or _login()),
        from_file={name: value for name, value in in_file.items() if name not in in_shell},
        sources={name: "the shell" if name in in_shell else str(path) for name in values},
        notes=tuple(notes),
    )


def export(settings: Settings) -> None:
    """Let the libraries see the same settings: .env values in, blank ones out, no local proxy."""
    for name, value in list(os.environ.items()):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "PHOENIX_", "OTEL_")) and not value.strip():
            del os.environ[name]
    os.environ.update(settings.from_file)
    proxies.export([settings.phoenix_url, *settings.endpoints.urls])
    # The HTTP clients open this file as they start, even for a server that has no certificate.
    if (certificates := os.environ.get("SSL_CERT_FILE")) and not Path(certificates).is_file():
        raise UsageError(f"SSL_CERT_FILE is {certificates}, which is no file. Correct or unset it.")


def checked_name(what: str, name: str) -> str:
    """A user's or a session's name. Any printable text will do, because it is only ever data."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UsageError(f"{what} must be 1 to {MAX_NAME_LENGTH} characters long.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise UsageError(f"{what} has a control character or a broken one in it. Type it again.")
    return name


def make_folder(path: Path, setting: str = "LESSONS_HOME") -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot create {path}: {error.strerror}. Set {setting} to a folder you can write to."
        ) from None
    return path


def _find_env_file(lesson_folder: Path | None) -> tuple[Path | None, list[str]]:
    if chosen := os.environ.get("LESSONS_ENV_FILE"):
        return Path(chosen).absolute(), []
    folders = [Path.cwd(), lesson_folder or Path.cwd()]
    for folder in folders:
        if (folder / ".env").is_file():
            return folder / ".env", []
    misnamed = {folder / ".env.txt" for folder in folders}
    return None, [f"{path} is not read. Rename it to .env." for path in misnamed if path.is_file()]


def _small_model(values: Mapping[str, str], prefix: str, route: str) -> Endpoint | None:
    url, model = values.get(f"{prefix}_URL"), values.get(f"{prefix}_MODEL_ID")
    if url and model:
        url = addresses.openai_url(f"{prefix}_URL", url.removesuffix(route))
        return Endpoint(url, "none", model)
    if url or model:
        raise UsageError(f"Set both {prefix}_URL and {prefix}_MODEL_ID, or neither.")
    return None


def _number(values: Mapping[str, str], name: str, most: int) -> int | None:
    if name not in values:
        return None
    if not re.fullmatch("[0-9]{1,9}", values[name]) or not 0 < int(values[name]) <= most:
        raise UsageError(f"{name} must be a whole number from 1 to {most}. Correct or remove it.")
    return int(values[name])


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id that has no name
        return "learner"
