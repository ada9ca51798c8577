"""`lessons up`, `lessons status` and `lessons down`."""

from agent_lessons.kit.errors import LessonError
from agent_lessons.services import endpoint, phoenix
from agent_lessons.services.background import started_services
from agent_lessons.services.models import local_model
from agent_lessons.services.models.model_files import embedding_model, reranking_model
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Api, Settings
from agent_lessons.settings.course import course_settings
from agent_lessons.text import printable


def up() -> int:
    settings = course_settings()
    if "openai" not in settings.endpoints:
        local_model.ensure_running(settings)
    phoenix.ensure_ready(settings)
    return _show_status(settings)


def status() -> int:
    return _show_status(course_settings())


def _show_status(settings: Settings) -> int:
    lines = [f"Phoenix  {_phoenix_state(settings)}"]
    started = [service.running() for service in started_services(settings.home)]
    models = [running for running in started if running and running.label != "Phoenix"]
    small = {embedding_model(settings).name, reranking_model(settings).name}
    lines += [f"Model    running  {model.label} on port {model.port}" for model in models]
    lines += [f"Model    {_model_state(settings, api)}" for api in settings.endpoints]
    if "openai" not in settings.endpoints and {m.label for m in models} <= small:
        lines.append(f"Model    stopped  {settings.local_model}")
    lines.append(f"Home     {settings.home}")
    print(printable("\n".join(lines)))
    return 0


def down() -> int:
    settings = course_settings()
    stopped = []
    for service in started_services(settings.home):
        running = service.running()
        if running and service.stop():
            stopped.append(running.label)
    print(f"Stopped {' and '.join(stopped)}." if stopped else "Nothing of ours is running.")
    return 0


def _phoenix_state(settings: Settings) -> str:
    ours = phoenix.is_ours_and_alive(settings)
    try:
        answers = PhoenixApi(settings).answers()
    except LessonError as error:
        return f"not usable  {error}"
    if answers:
        state = "running" if ours else "running, not started by the course"
    else:
        state = "starting" if ours else "stopped" if settings.starts_phoenix else "not answering"
    return f"{state}  {settings.phoenix_url}"


def _model_state(settings: Settings, api: Api) -> str:
    try:
        return endpoint.describe(settings, api, settings.endpoints[api])
    except LessonError as error:
        return f"not usable  {error}"
