"""The scripted server, with as much of Phoenix's data sets and experiments as lesson 16 uses."""

from importlib.metadata import version
import json
from typing import Any

from agent_lessons.exercises.scripted import Json, Reply, Server
from agent_lessons.exercises.scripted.server import _Handler

_ROUTES = ("/v1/datasets", "/v1/experiment")
_DATASET = "RGF0YXNldDow"  # "Dataset:0" in base64: the client takes any other form for a name


class ExperimentServer(Server):
    def __init__(self, *script: Reply | str) -> None:
        super().__init__(*script)
        self.RequestHandlerClass = _WithExperiments
        self._examples: list[Json] = []
        self._experiments: list[Json] = []
        self._runs: list[Json] = []
        self.scores: list[Json] = []  # each has an evaluator's name, a task's output and a score

    def get(self, path: str) -> Any:
        match path.split("/")[2:]:
            case ["datasets", _]:
                return {"id": _DATASET, "name": "cases", "metadata": {}}
            case ["datasets", _, "examples"]:
                return {"dataset_id": _DATASET, "version_id": "0", "examples": self._examples}
            case ["experiments", number]:
                return self._experiments[int(number)]
            case ["experiments", number, "runs"]:
                return [run for run in self._runs if run["experiment_id"] == number]
        return None

    def post(self, path: str, body: Json) -> Any:
        match path.split("/")[2:]:
            case ["datasets", "upload"]:
                self._examples = [
                    {"id": str(n), "node_id": str(n), "input": i, "output": o, "metadata": {}}
                    for n, (i, o) in enumerate(zip(body["inputs"], body["outputs"], strict=True))
                ]
                return {"dataset_id": _DATASET, "version_id": "0"}
            case ["datasets", _, "experiments"]:
                fields = {
                    "dataset_id": _DATASET,
                    "dataset_version_id": "0",
                    "project_name": "trial",
                }
                return _added(self._experiments, body | fields)
            case ["experiments", number, "runs"]:
                return _added(self._runs, body | {"experiment_id": number})
            case ["experiment_evaluations"]:
                output = self._runs[int(body["experiment_run_id"])]["output"]
                score = (body.get("result") or {}).get("score")
                return _added(self.scores, {"name": body["name"], "output": output, "score": score})
        return None


def _added(rows: list[Json], row: Json) -> Json:
    rows.append(row | {"id": str(len(rows))})
    return rows[-1]


class _WithExperiments(_Handler):
    server: ExperimentServer

    def do_GET(self) -> None:  # noqa: N802
        if self.path.startswith(_ROUTES):
            self._answer(self.server.get(self.path.partition("?")[0]))
        elif self.path == "/arize_phoenix_version":
            self._send(version("arize-phoenix"))  # its client refuses a server that is too old
        else:
            super().do_GET()

    def do_POST(self) -> None:  # noqa: N802
        if self.path.startswith(_ROUTES):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self._answer(self.server.post(self.path.partition("?")[0], body))
        else:
            super().do_POST()

    def _answer(self, data: Any) -> None:
        self._send(json.dumps({"data": data}), 404 if data is None else 200)
