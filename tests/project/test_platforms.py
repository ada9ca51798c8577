"""The course installs with no compiler on each platform that the README names."""

from itertools import chain, product
import re
import shutil
import subprocess
import sys
import tomllib

from harness import ROOT
from packaging import tags
from packaging.markers import Marker
from packaging.utils import parse_wheel_filename
import pytest

LOCK_TEXT = (ROOT / "uv.lock").read_text(encoding="utf-8")
PACKAGES = tomllib.loads(LOCK_TEXT)["package"]
SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}


def linux(machine, glibc):
    names = ["manylinux1", "manylinux2010", "manylinux2014"]
    names += [f"manylinux_2_{minor}" for minor in range(5, glibc + 1)]
    return "linux", machine, [f"{name}_{machine}" for name in names]


def macos(machine, release):
    return "darwin", machine, list(tags.mac_platforms((release, 0), machine))


# The README's words for each platform, and the oldest system that they take in. The tag of
# xllamacpp's wheel says macOS 13.0, but the header of the library inside it says 13.3.
PLATFORMS = {
    "Linux with glibc 2.28 or later (x86-64 or Arm)": [linux("x86_64", 28), linux("aarch64", 28)],
    "macOS 13.3 or later (Apple silicon or Intel)": [macos("arm64", 13), macos("x86_64", 13)],
    "Windows (x86-64)": [("win32", "AMD64", ["win_amd64"])],
}


def installed(packages, environment):
    """The locked packages that `uv run` installs there, the dev group included."""
    [course] = [package for package in packages if package["name"] == "agent-lessons"]
    waiting, found = [*course["dependencies"], *course["dev-dependencies"]["dev"]], {}
    while waiting:
        edge = waiting.pop()
        if "marker" in edge and not Marker(edge["marker"]).evaluate(environment):
            continue
        [package] = [
            package
            for package in packages
            if package["name"] == edge["name"]
            and edge.get("version", package["version"]) == package["version"]
        ]
        for extra in [None, *edge.get("extra", [])]:
            if (edge["name"], extra) not in found:
                found[edge["name"], extra] = package
                extras = package.get("optional-dependencies", {})
                waiting += extras.get(extra, []) if extra else package.get("dependencies", [])
    return found.values()


def without_a_wheel(platform, minor, packages=PACKAGES):
    system, machine, names = platform
    environment = {
        "sys_platform": system,
        "platform_system": SYSTEMS[system],
        "os_name": "nt" if system == "win32" else "posix",
        "platform_machine": machine,
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.0",
    }
    usable = {
        *tags.cpython_tags((3, minor), [f"cp3{minor}"], names),
        *tags.compatible_tags((3, minor), f"cp3{minor}", names),
    }

    def fits(wheel):
        return usable & parse_wheel_filename(wheel["url"].rpartition("/")[2])[3]

    needed = installed(packages, environment)
    return {p["name"] for p in needed if not any(map(fits, p.get("wheels", [])))}


@pytest.mark.parametrize("minor", [11, 12, 13], ids="3.{}".format)
@pytest.mark.parametrize("words", PLATFORMS)
def test_every_locked_package_has_a_wheel(words, minor):
    for platform in PLATFORMS[words]:
        assert without_a_wheel(platform, minor) == set(), platform[:2]


@pytest.mark.slow
def test_so_has_the_newest_release_of_each_which_an_install_with_no_lock_takes(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run(["uv", "lock", "--quiet", "--python", sys.executable], cwd=tmp_path, check=True)
    newest = tomllib.loads((tmp_path / "uv.lock").read_text(encoding="utf-8"))["package"]
    for platform, minor in product(chain(*PLATFORMS.values()), [11, 12, 13]):
        assert without_a_wheel(platform, minor, newest) == set(), (platform[:2], minor)


def test_a_platform_with_no_wheels_is_noticed():
    assert {"xllamacpp", "grpcio"} <= without_a_wheel(("win32", "none", ["win_none"]), 12)


@pytest.mark.parametrize("words", PLATFORMS)
def test_the_readme_names_the_platform(words):
    assert words in " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())


def test_the_lock_names_only_the_public_index():
    assert set(re.findall(r'"\w+://([^/"]+)', LOCK_TEXT)) == {"pypi.org", "files.pythonhosted.org"}
