"""The commands for looking at turns."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from agent_lessons.commands import catalog
from agent_lessons.commands.groups.group import Group, positive, settings
from agent_lessons.errors import UsageError


def add_to(group: Group) -> None:
    compare = group.add("compare", "put the same turns through two lessons, side by side", _compare)
    compare.add_argument("lessons", nargs="*", metavar="A B", help="numbers or files (09 10)")
    compare.add_argument(
        "--say",
        action="append",
        default=[],
        metavar="TEXT",
        help="a turn, in place of A's Try turns; repeat it for more; /new starts a new session",
    )
    compare.add_argument("--json", action="store_true", help="print the whole record as JSON")

    log = group.add("log", "list saved turns, newest first", _log)
    log.add_argument("text", nargs="?", default="", metavar="TEXT", help="only turns with this")
    log.add_argument("--lesson", metavar="NN|FILE", help="only this lesson's")
    log.add_argument("--session", metavar="NAME", help="only this session's")
    log.add_argument("--user", metavar="NAME", help="only this user's")
    log.add_argument("--limit", type=positive, metavar="N", help="how many (20; all, as JSON)")
    log.add_argument("--json", action="store_true", help="print them as JSON")

    show = _on_a_turn(group.add("show", "show every request of a saved turn", _show))
    show.add_argument("--raw", action="store_true", help="as the one text that the model read")
    show.add_argument("--json", action="store_true", help="print the whole record as JSON")

    _add_replay_and_blame(group)
    _add_keep_and_test(group)


def _add_replay_and_blame(group: Group) -> None:
    replay = _on_a_call(group.add("replay", "send a saved call again, with a change", _replay))
    _repeated(replay, "--without", "N", "leave out message N", positive)
    _repeated(replay, "--set", "N=TEXT", "send TEXT as message N", _new_text)
    replay.add_argument("--model", type=_words, metavar="M", help="ask this model")
    replay.add_argument("--times", type=positive, default=1, metavar="K", help="ask K times")
    replay.add_argument("--json", action="store_true", help="print the replies as JSON")

    blame = _on_a_call(group.add("blame", "find what in a request caused the reply", _blame))
    blame.add_argument("text", nargs="?", default="", metavar="TEXT", help="only these words of it")
    blame.add_argument("--max-calls", type=positive, metavar="N", help="stop at N calls (40)")
    blame.add_argument("--yes", action="store_true", help="do not ask, even if calls cost money")
    blame.add_argument("--json", action="store_true", help="print the parts as JSON")


def _add_keep_and_test(group: Group) -> None:
    keep = _on_a_turn(group.add("keep", "keep a conversation as a test case", _keep))
    _repeated(keep, "--expect", "TEXT", "the last reply must say this", _words)
    _repeated(keep, "--reject", "TEXT", "the last reply must not say this", _words)
    _repeated(keep, "--tool", "NAME", "the last turn must call this tool", _words)

    test = group.add("test", "run the kept cases through a lesson", _test)
    test.add_argument("lesson", metavar="FILE", help="a lesson's number, or a file")
    test.add_argument("--times", type=positive, default=1, metavar="K", help="run each K times")
    test.add_argument("--json", action="store_true", help="print the results as JSON")
    for parser in (keep, test):
        parser.add_argument(
            "--cases", type=Path, default="cases.toml", metavar="PATH", help="if not cases.toml"
        )


def _repeated(
    parser: ArgumentParser, flag: str, value: str, does: str, read: Callable[[str], object]
) -> None:
    does += "; repeat it for more"
    parser.add_argument(flag, action="append", default=[], type=read, metavar=value, help=does)


def _words(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it is empty")
    return text.strip()


def _new_text(given: str) -> tuple[int, str]:
    number, _, text = given.partition("=")
    if not text.strip():
        raise ArgumentTypeError('give a number and its new text, as in --set 1="Be brief."')
    return positive(number.strip()), text


def _on_a_call(parser: ArgumentParser) -> ArgumentParser:
    does = "which of the turn's calls (the one that wrote the reply)"
    _on_a_turn(parser).add_argument("--call", type=positive, metavar="N", help=does)
    return parser


def _on_a_turn(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("id", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("--user", metavar="NAME", help="look among this user's turns")
    return parser


def _compare(asked: Namespace) -> int:
    from agent_lessons.commands.compare.command import compare

    if len(asked.lessons) not in (0, 2):
        raise UsageError("Name two lessons, as in `compare 02 03`, or none for 09 and 10.")
    first, second = asked.lessons or ("09", "10")
    return compare((catalog.chatting(first), catalog.chatting(second)), asked.say, asked.json)


def _log(asked: Namespace) -> int:
    from agent_lessons.commands.saved import show_log

    lesson = asked.lesson and catalog.name_of(asked.lesson)
    only = {"lesson": lesson, "session": asked.session, "user": asked.user}
    return show_log(settings(), asked.text, asked.limit, asked.json, **only)


def _show(asked: Namespace) -> int:
    from agent_lessons.commands.saved import find, show_turn

    loaded = settings()
    return show_turn(loaded, find(loaded, asked.id, asked.user), asked.raw, asked.json)


def _replay(asked: Namespace) -> int:
    from agent_lessons.commands.replay.command import Asked, replay
    from agent_lessons.commands.saved import find

    loaded = settings()
    how = Asked(asked.call, asked.without, asked.set, asked.model, asked.times, asked.json)
    return replay(loaded, find(loaded, asked.id, asked.user), how)


def _blame(asked: Namespace) -> int:
    from agent_lessons.commands.blame.command import Asked, blame
    from agent_lessons.commands.saved import find

    loaded = settings()
    how = Asked(asked.text, asked.call, asked.max_calls, asked.yes, asked.json)
    return blame(loaded, find(loaded, asked.id, asked.user), how)


def _keep(asked: Namespace) -> int:
    from agent_lessons.commands.cases.keep import keep
    from agent_lessons.commands.saved import find

    loaded = settings()
    turn = find(loaded, asked.id, asked.user)
    return keep(loaded, turn, asked.cases, asked.expect, asked.reject, asked.tool)


def _test(asked: Namespace) -> int:
    from agent_lessons.commands.cases.run import run_cases

    return run_cases(catalog.chatting(asked.lesson), asked.cases, asked.times, asked.json)
