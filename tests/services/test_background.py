"""Starting a process that outlives its lesson."""

from agent_lessons.services.background import Service
import psutil
import pytest


@pytest.mark.parametrize("looks", ["---", "+-+--"], ids=["at its start", "as it is launched again"])
def test_a_service_with_no_command_line_is_not_taken_for_dead(tmp_path, monkeypatch, looks):
    """While the system loads a program, it gives an empty one: here, at each look marked -."""
    real, coming = psutil.Process.cmdline, iter(looks)
    monkeypatch.setattr(
        psutil.Process, "cmdline", lambda p: [] if next(coming, "") == "-" else real(p)
    )
    (tmp_path / "idle.py").write_text("import time; time.sleep(60)")
    service = Service(tmp_path, "idle")
    with service.lock():
        started = service.start("idle", [], {"PYTHONPATH": str(tmp_path)}, port=0, label="Idle")
    try:
        assert [service.running() for _ in looks] == [started] * len(looks)
    finally:
        psutil.Process(started.pid).kill()
