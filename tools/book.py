"""Makes the book a site, from the Markdown in docs/.

uv run --group book tools/book.py              serves it on this machine
uv run --group book tools/book.py --out DIR    writes it, for any web server or none
"""

from argparse import ArgumentParser
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
import shutil
from tempfile import TemporaryDirectory

from agent_lessons import console
from agent_lessons.kit.errors import UsageError
from agent_lessons.services.background import port_is_taken
from book_site.build import build

PORT = 8000
LISTING = "assets/files.txt"  # what we wrote, which is all that the next run may replace


def write(site: Path, out: Path) -> None:
    names = [path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()]
    (site / LISTING).write_text("\n".join([*sorted(names), LISTING]), encoding="utf-8")
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(site, out, dirs_exist_ok=True)
    print(f"Wrote {(out.resolve() / 'index.html').as_uri()}")


def serve(site: Path) -> None:
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0 if port_is_taken(PORT) else PORT), handler) as server:
        print(f"The book is at http://127.0.0.1:{server.server_port}/  (Ctrl-C stops)", flush=True)
        server.serve_forever()


def is_free(out: Path) -> bool:
    """Whether it is new, empty, or an earlier site of ours and so safe to replace."""
    if not out.is_dir():
        return not out.exists()
    listing = out / LISTING
    ours = listing.read_text(encoding="utf-8").splitlines() if listing.is_file() else []
    files = (path for path in out.rglob("*") if not path.is_dir())
    return all(path.relative_to(out).as_posix() in ours for path in files)


def main() -> None:
    parser = ArgumentParser(description="Serves the book on this machine, or writes it as a site.")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write it here, and leave")
    out = parser.parse_args().out
    with console.named_errors(), TemporaryDirectory() as scratch:
        if not (find_spec("zensical") and find_spec("mermaidx")):
            raise UsageError("The site needs more packages. Run: uv run --group book tools/book.py")
        if out and not is_free(out):
            raise UsageError(f"{out} has other files in it. Name a new or an empty folder.")
        with console.working("Building the book"):
            site = build(Path(scratch))
        if out:
            write(site, out)
        else:
            serve(site)


if __name__ == "__main__":
    main()
