"""Logs a run of the cases as a Phoenix experiment, if Phoenix is there."""

from datetime import datetime, timedelta
import json

from agent_lessons import console
from agent_lessons.debugger.cases.case import Result, Run
from agent_lessons.kit.errors import LessonError
from agent_lessons.record.record import Json
from agent_lessons.services.phoenix_api import PhoenixApi
from agent_lessons.settings import Settings
from agent_lessons.text import redacted, storable


def log_experiment(settings: Settings, lesson: str, results: list[Result]) -> str:
    """Returns its link, or nothing. Phoenix only observes, so its failure fails no test."""
    api = PhoenixApi(settings)
    try:
        # `lessons reset` knows a data set's lesson and its owner by this name.
        return _log(api, f"{lesson}:{settings.user}", results) if api.answers() else ""
    except LessonError as error:
        console.note(f"No experiment was logged in Phoenix. {error}")
        return ""


def _log(api: PhoenixApi, name: str, results: list[Result]) -> str:
    cases = [result.case for result in results]
    # Phoenix shows an example by its id, and lines it up across experiments by that.
    names = [redacted(storable(case.name)) for case in cases]
    ids = [f"{key} ({n + 1})" if key in names[:n] else key for n, key in enumerate(names)]
    checks = ("expect", "reject", "tools", "calls", "never")
    upload = {
        "action": "update",
        "name": name,
        "example_ids": ids,
        "inputs": [{"say": case.say, "approve": case.approve} for case in cases],
        "outputs": [{key: getattr(case, key) for key in checks} for case in cases],
        "metadata": [{"name": case.name} for case in cases],
    }
    dataset = api.post("/v1/datasets/upload?sync=true", json.loads(redacted(json.dumps(upload))))
    path, version = f"/v1/datasets/{dataset['dataset_id']}", dataset["version_id"]
    examples = api.get(f"{path}/examples", version_id=version)["examples"]
    nodes = {example["id"]: example["node_id"] for example in examples}
    about = {"name": "lessons test", "version_id": version, "repetitions": len(results[0].runs)}
    experiment = api.post(f"{path}/experiments", about)["id"]
    for key, result in zip(ids, results, strict=True):
        for number, run in enumerate(result.runs, 1):
            last, times = run.turns[-1], _times(run)
            made = {"dataset_example_id": nodes[key], "repetition_number": number}
            made |= {"output": last.reply, "error": last.error or None}
            made |= {"trace_id": last.trace_id if last.link else None}
            logged = api.post(f"/v1/experiments/{experiment}/runs", made | times)
            score = {"score": float(not run.misses), "explanation": redacted(" ".join(run.misses))}
            judged = {"experiment_run_id": logged["id"], "name": "passed", "annotator_kind": "CODE"}
            api.post("/v1/experiment_evaluations", judged | times | {"result": score})
    return f"{api.url}/datasets/{dataset['dataset_id']}/compare?experimentId={experiment}"


def _times(run: Run) -> Json:
    first = run.turns[0].time
    began = datetime.fromisoformat(first) if first else datetime.now().astimezone()
    ended = began + timedelta(seconds=sum(turn.seconds for turn in run.turns))
    return {"start_time": began.isoformat(), "end_time": ended.isoformat()}
