"""The arguments of each command. Each reaches the command's function as a keyword."""

from argparse import PARSER, REMAINDER, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
import sys


def run(parser: ArgumentParser) -> None:
    parser.add_argument("lesson", metavar="NN", help="a lesson's number, or a file")
    parser.add_argument("flags", nargs=REMAINDER, metavar="...", help="the lesson's own flags")


def diff(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a lesson's number, or a file")
    parser.add_argument("second", metavar="B", help="another")


def exercise(parser: ArgumentParser) -> None:
    does = "a lesson's number, a project (p1 to p4), or a case to crack (c1 to c5)"
    parser.add_argument("number", metavar="NN", help=does)


def check(parser: ArgumentParser) -> None:
    exercise(parser)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="if not in exercises/")


def folder(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="where to write it")


def compare(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="A B", help="numbers or files (09 10)")
    does = "a turn, in place of A's Try turns (/new starts a new session)"
    _repeated(parser, "--say", "TEXT", does, str)
    _allow(parser)
    _json(parser, "the whole record")
    _html(parser, "both conversations")


def log(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", default="", metavar="TEXT", help="only turns with this")
    parser.add_argument("--lesson", metavar="NN|FILE", help="only this lesson's")
    parser.add_argument("--session", metavar="NAME", help="only this session's")
    parser.add_argument("--user", metavar="NAME", help="only this user's")
    parser.add_argument("--limit", type=_positive, metavar="N", help="how many (20; all, as JSON)")
    _json(parser, "them")


def show(parser: ArgumentParser) -> None:
    _on_a_turn(parser)
    parser.add_argument("--raw", action="store_true", help="as the one text that the model read")
    _json(parser, "the whole record")
    _html(parser, "the turn's whole session")


def why(parser: ArgumentParser) -> None:
    _on_a_turn(parser)
    does = "a word that it should have known"
    parser.add_argument("text", type=_words, metavar="TEXT", help=does)


def replay(parser: ArgumentParser) -> None:
    _on_a_call(parser)
    _repeated(parser, "--without", "N", "leave out message N", _positive)
    does = "send TEXT as message N; repeat it for more"
    parser.add_argument(
        "--set", dest="texts", action="append", default=[], type=_text, metavar="N=TEXT", help=does
    )
    does = "change these words, wherever they are; repeat it for more"
    parser.add_argument(
        "--replace", nargs=2, action="append", default=[], metavar=("OLD", "NEW"), help=does
    )
    parser.add_argument("--model", type=_words, metavar="M", help="ask this model")
    parser.add_argument("--times", type=_positive, default=1, metavar="K", help="ask K times")
    _json(parser, "the replies")


def blame(parser: ArgumentParser) -> None:
    _on_a_call(parser)
    parser.add_argument("text", nargs="?", default="", metavar="TEXT", help="only these words")
    parser.add_argument("--max-calls", type=_positive, metavar="N", help="stop at N calls (40)")
    parser.add_argument("--yes", action="store_true", help="do not ask, even if calls cost money")
    _json(parser, "the parts")


def keep(parser: ArgumentParser) -> None:
    _on_a_turn(parser)
    _repeated(parser, "--expect", "TEXT", "the last reply must say this", _words)
    _repeated(parser, "--reject", "TEXT", "the last reply must not say this", _words)
    _repeated(parser, "--tool", "NAME", "the last turn must call this tool", _words)
    _cases(parser)


def test(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="FILE", help="a lesson's number, or a file")
    parser.add_argument("--times", type=_positive, default=1, metavar="K", help="run each K times")
    _allow(parser)
    _json(parser, "the results")
    _cases(parser)


def new(parser: ArgumentParser) -> None:
    folder(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--from", dest="lesson", metavar="NN", help="the lesson to start from")
    source.add_argument("--example", choices=["support-desk"], help="a copy of this whole agent")


def watch(parser: ArgumentParser) -> None:
    parser.usage = "lessons watch [-h] FILE [ARG]..."
    # One argument, because argparse would take a "--" after FILE for its own.
    does = "the script, then its arguments"
    parser.add_argument("command", nargs=PARSER, metavar="FILE", help=does)


def env(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        dest="syntax",
        choices=["sh", "powershell", "dotenv"],
        default="powershell" if sys.platform == "win32" else "sh",
        help="for a shell, or for a .env file (%(default)s)",
    )
    does = "start the embedder too, and print its settings"
    parser.add_argument("--embeddings", action="store_true", help=does)
    parser.add_argument("--reranker", action="store_true", help="the same for the reranker")


def reset(parser: ArgumentParser) -> None:
    does = "only this lesson's, or your own file's"
    parser.add_argument("--lesson", metavar="NN|FILE", help=does)
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--user", metavar="NAME", help="only this user's")
    does = "every user's, on shared servers too"
    whose.add_argument("--everyone", action="store_true", help=does)
    parser.add_argument("--yes", action="store_true", help="do not ask")


def _on_a_turn(parser: ArgumentParser) -> None:
    parser.add_argument("which", metavar="ID", help="the start of a turn's id, or `last`")
    parser.add_argument("--user", metavar="NAME", help="look among this user's turns")


def _on_a_call(parser: ArgumentParser) -> None:
    _on_a_turn(parser)
    does = "which of the turn's calls (the one that wrote the reply)"
    parser.add_argument("--call", type=_positive, metavar="N", help=does)


def _allow(parser: ArgumentParser) -> None:
    _repeated(parser, "--allow", "HOST", "let its code reach this machine, for real", _words)


def _cases(parser: ArgumentParser) -> None:
    does = "if not cases.toml"
    parser.add_argument("--cases", type=Path, default="cases.toml", metavar="PATH", help=does)


def _json(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help=f"print {what} as JSON")


def _html(parser: ArgumentParser, what: str) -> None:
    does = f"write {what} as one page, to step through in a browser"
    parser.add_argument("--html", type=Path, metavar="FILE", help=does)


def _repeated(
    parser: ArgumentParser, flag: str, value: str, does: str, read: Callable[[str], object]
) -> None:
    does += "; repeat it for more"
    parser.add_argument(flag, action="append", default=[], type=read, metavar=value, help=does)


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 10**9):
        raise ArgumentTypeError(f"{text} is not a whole number of 1 or more")
    return int(text)


def _words(text: str) -> str:
    if not text.strip():
        raise ArgumentTypeError("it is empty")
    return text.strip()


def _text(given: str) -> tuple[int, str]:
    number, _, text = given.partition("=")
    if not text.strip():
        raise ArgumentTypeError('give a number and its new text, as in --set 1="Be brief."')
    return _positive(number.strip()), text
