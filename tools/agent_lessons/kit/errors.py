"""Errors that reach the user as one sentence or two, with no traceback."""


class LessonError(Exception):
    """Something went wrong. The message gives the cause and the next step."""

    exit_status = 1


class UsageError(LessonError):
    """A flag or a setting is wrong."""

    exit_status = 2


class TurnFailed(LessonError):  # noqa: N818  (reads as a sentence in a lesson)
    """Raise this to end one turn with a message. The chat goes on."""


class RunFailed(TurnFailed):
    """Agno said that a run failed. Most often, the model's server had refused a request."""
