"""A scripted model server and a trace collector, for tests and exercise checks.

They exist so that what a lesson *sends* can be judged offline. No lesson answers from a script:
in `lessons play`, the server only carries what the learner types.
"""

from agent_lessons.exercises.scripted.reply import Json, Reply, tokens_in
from agent_lessons.exercises.scripted.server import Provider, Server, without_settings
from agent_lessons.exercises.scripted.spans import Span

__all__ = ["Json", "Provider", "Reply", "Server", "Span", "tokens_in", "without_settings"]
