"""Starting a process that outlives its lesson."""

from agent_lessons.services.background import Service
import psutil


def test_a_service_that_has_no_command_line_yet_is_not_taken_for_dead(tmp_path, monkeypatch):
    """For a moment after it starts, the system gives an empty one. Here that lasts three looks."""
    real, early_looks = psutil.Process.cmdline, iter([[], [], []])
    monkeypatch.setattr(psutil.Process, "cmdline", lambda process: next(early_looks, real(process)))
    (tmp_path / "idle.py").write_text("import time; time.sleep(60)")
    service = Service(tmp_path, "idle")
    with service.lock():
        started = service.start("idle", [], {"PYTHONPATH": str(tmp_path)}, port=0, label="Idle")
    try:
        assert service.running() == started
    finally:
        psutil.Process(started.pid).kill()
