"""The commands for looking at turns."""

from argparse import ArgumentParser, Namespace

from agent_lessons.course import catalog
from agent_lessons.course.commands.group import Group, positive, settings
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


def _on_a_turn(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("id", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("--user", metavar="NAME", help="look among this user's turns")
    return parser


def _compare(asked: Namespace) -> int:
    from agent_lessons.workbench.compare import compare

    if len(asked.lessons) not in (0, 2):
        raise UsageError("Name two lessons, as in `compare 02 03`, or none for 09 and 10.")
    first, second = asked.lessons or ("09", "10")
    return compare((catalog.chatting(first), catalog.chatting(second)), asked.say, asked.json)


def _log(asked: Namespace) -> int:
    from agent_lessons.workbench.saved import show_log

    lesson = asked.lesson and catalog.name_of(asked.lesson)
    only = {"lesson": lesson, "session": asked.session, "user": asked.user}
    return show_log(settings(), asked.text, asked.limit, asked.json, **only)


def _show(asked: Namespace) -> int:
    from agent_lessons.workbench.saved import find, show_turn

    loaded = settings()
    return show_turn(loaded, find(loaded, asked.id, asked.user), asked.raw, asked.json)
