"""Which of a folder's files a model may see, and how text is read."""

import os
import sys

from agent_lessons.kit import files
from agent_lessons.kit.errors import UsageError
from agent_lessons.kit.files import FileError, Folder, read_text, without_keys
from harness import posix_only
import pytest
from samples import written


def seen(folder):
    return {e.name for e in Folder(folder).walk() if not (e.refusal or e.is_folder)}


def assert_only(visible, folder, names):
    assert seen(folder) == set(visible)
    for name in set(names) - set(visible):
        with pytest.raises(FileError):
            Folder(folder).find(name)
    assert all(Folder(folder).find(name).path == folder / name for name in visible)


def test_secrets_and_installed_code_are_refused_but_source_about_secrets_is_not(tmp_path):
    refused = [".env", "app/.Env", "deploy/prod.env", "Test.ENV", ".git/config", "id_rsa", "a.PEM"]
    refused += ["secrets.json", "gcp-service-account.json", "node_modules/a/b.md", "credentials"]
    refused += ["secrets/db.txt", "client_secret_1.json", "secrets.prod.yaml"]
    source = ["secrets.py", "docs/secrets.md", "secretary.csv", "environment.yml"]
    assert_only(source, written(tmp_path, dict.fromkeys(refused + source, "")), refused)


def test_every_gitignore_counts_and_the_nearest_decides(tmp_path):
    rules = {
        ".gitignore": "\ufeff*.log\r\nbuild/\r\n!\r\nodd\\\r\n[z-a]\r\n/top.txt\r\n!app/\r\n",
        "app/.gitignore": "!keep.log\nlocal.py",
        "only/.gitignore": "*\n!*/\n!*.py",
    }
    ignored = ["a.log", "app/b.log", "build/x.py", "top.txt", "app/deep/local.py", "only/a/b.txt"]
    ignored += ["app/deep/build/x.py"]
    kept = ["app/keep.log", "app/top.txt", "local.py", "app/build", "only/a/b.py"]
    assert_only(kept, written(tmp_path, rules | dict.fromkeys(ignored + kept, "")), ignored)


def test_rules_above_the_folder_hold_except_one_that_ignores_the_folder_itself(tmp_path):
    names = ["src/a.py", "src/local.py", "build/html/a.html", "build/html/local.py"]
    written(tmp_path, {".gitignore": "build/\nlocal.py"} | dict.fromkeys(names, ""))
    assert (seen(tmp_path / "src"), seen(tmp_path / "build" / "html")) == ({"a.py"}, {"a.html"})
    written(tmp_path, {"build/.gitignore": "*"})  # as in a .venv
    assert seen(tmp_path / "build" / "html") == {"a.html"}


def test_a_gitignore_that_cannot_be_read_is_named_and_nothing_is_shown(tmp_path):
    written(tmp_path, {".gitignore": "local.py".encode("utf-16"), "local.py": ""})
    with pytest.raises(UsageError, match=r"\.gitignore is not UTF-8"):
        seen(tmp_path)


@posix_only
def test_no_path_or_link_leads_out_or_to_a_secret(tmp_path):
    written(tmp_path, dict.fromkeys(["project/.env", "project/app/a.txt", "project-two/a.txt"], ""))
    project, outside = tmp_path / "project", tmp_path / "project-two" / "a.txt"
    links = {"out.txt": outside, "out": outside.parent, "env.txt": ".env", "loop": "loop"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    os.link(project / ".env", project / "hard.txt")
    os.mkfifo(project / "pipe")
    paths = [*links, "out/a.txt", "hard.txt", "pipe", "../project-two/a.txt", "app/../.env"]
    paths += [str(outside), str(project / ".env"), "a\0b", "APP/a.txt", "app/a.txt/b", "x" * 999]
    assert_only(["app/a.txt"], project, paths)
    assert Folder(project).find(str(project / "app" / "a.txt")).name == "app/a.txt"


def test_an_installed_packages_samples_are_read_though_they_are_hard_links(tmp_path):
    written(tmp_path, {"cache/a.md": "", "site-packages/notes/b.md": ""})
    os.link(tmp_path / "cache" / "a.md", tmp_path / "site-packages" / "notes" / "a.md")
    assert seen(tmp_path / "site-packages" / "notes") == {"a.md", "b.md"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_is_named_as_text(tmp_path):
    written(tmp_path, {os.fsdecode(b"caf\xe9.txt"): "", "two\nlines.md": ""})
    told = {entry.name: "Rename it" in entry.refusal for entry in Folder(tmp_path).walk()}
    assert told == {"caf?.txt": True, "two?lines.md": True}


def test_a_missing_or_a_huge_folder_is_refused(tmp_path, monkeypatch):
    for path in ("", tmp_path / "missing"):
        with pytest.raises(UsageError, match="is not a folder"):
            Folder(path)
    monkeypatch.setattr(files, "MOST_ENTRIES", 1)
    with pytest.raises(UsageError, match="Name a smaller folder"):
        seen(written(tmp_path, {"a": "", "b": ""}))


def test_text_is_utf_8_or_the_file_is_named_with_the_fix(tmp_path, monkeypatch):
    (file := tmp_path / "a.txt").write_bytes("\ufeffCafé\r\nopen\r".encode())
    assert read_text(file) == "Café\nopen\n"
    for data in ("é".encode("cp1252"), "a".encode("utf-16"), "a".encode("utf-16-le")):
        file.write_bytes(data)
        with pytest.raises(FileError, match=r"a\.txt is not UTF-8 .* save it as UTF-8"):
            read_text(file)
    with pytest.raises(FileError, match=r"b\.txt cannot be read"):
        read_text(tmp_path / "b.txt")
    monkeypatch.setattr(files, "LARGEST", 1)
    with pytest.raises(FileError, match="Split it"):
        read_text(file)


def test_a_key_in_an_ordinary_file_is_hidden_and_the_lines_keep_their_numbers(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", own := "0123456789abcdef")
    pem = "-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----"
    text = f"a = '{own}'\nb = 'sk-{'x1' * 20}'\n" + pem.format("\n" + "QUJD" * 16 + "\n")
    assert without_keys(text) == "a = '[hidden]'\nb = '[hidden]'\n" + pem.format("[hidden]\n\n")
    assert (
        without_keys(plain := "task-list, sk-learn, hf_hub_download_with_a_very_long_name_indeed")
        == plain
    )
