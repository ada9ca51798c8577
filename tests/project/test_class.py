"""A class on one PostgreSQL, one Phoenix with a key, and one model server."""

from concurrent.futures import ThreadPoolExecutor
import secrets

from agent_lessons.services.background import Service, free_port
from harness import phoenix_get, said, until
import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def shared_phoenix(tmp_path):
    port, key = free_port(), f"a1{secrets.token_hex(20)}"
    (tmp_path / "teacher").mkdir()
    service = Service(tmp_path / "teacher", "phoenix")
    environment = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_WORKING_DIR": str(service.home),
        "PHOENIX_ENABLE_AUTH": "true",
        "PHOENIX_SECRET": f"b2{secrets.token_hex(20)}",
        "PHOENIX_ADMIN_SECRET": key,
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    with service.lock():
        service.start("agent_lessons.services.phoenix_server", [], environment, port=port, label="")
    url = f"http://127.0.0.1:{port}"
    try:
        until(lambda: phoenix_get(url, "projects", key), seconds=400)
        yield url, key
    finally:
        service.stop()


def test_thirty_learners_at_once_and_one_of_them_resets(course, server, postgres, shared_phoenix):
    url, key = shared_phoenix
    database = postgres.new_database()
    course.env.update(
        LESSONS_DATABASE_URL=database, PHOENIX_COLLECTOR_ENDPOINT=url, PHOENIX_API_KEY=key
    )
    server.respond = lambda request: f"to {said(request)[-1]}"
    users = [f"user{n}" for n in range(30)]

    def learn(user):
        lines = [f"{user} {n}" for n in range(3)]
        return course.run("10", *lines, flags=["--user", user, "--session", "same"])

    def traces():
        spans = phoenix_get(url, "projects/10-session-history/spans", key, limit=1000)
        return spans, {
            s["context"]["trace_id"]: s["attributes"] for s in spans if not s["parent_id"]
        }

    def stored_turns():
        return dict(
            postgres.sql(
                database, "SELECT user_id, count(*) FROM agent_lessons.agno_runs GROUP BY 1"
            )
        )

    with ThreadPoolExecutor(30) as pool:
        results = dict(zip(users, pool.map(learn, users), strict=True))
    assert stored_turns() == dict.fromkeys(users, 3)
    until(lambda: len(traces()[0]) == 30 * 3 * 3)
    roots = traces()[1]
    for user, result in results.items():
        assert result.status == 0
        assert key not in result.err
        assert [roots[trace]["user.id"] for trace in result.trace_ids] == [user] * 3
        [last] = [said(r) for r in server.requests if said(r)[-1] == f"{user} 2"]
        assert last == [f"{user} 0", f"to {user} 0", f"{user} 1", f"to {user} 1", f"{user} 2"]

    assert course.lessons("reset", "--yes", LESSONS_USER="user7").status == 0
    others = set(users) - {"user7"}
    assert stored_turns() == dict.fromkeys(others, 3)
    assert {root["user.id"] for root in traces()[1].values()} == others
    assert course.run("09", "hi", PHOENIX_API_KEY="wrong").err.count("Check PHOENIX_API_KEY") == 1
    assert course.lessons("reset", "--yes", "--everyone").status == 0
    assert (stored_turns(), traces()[0]) == ({}, [])
