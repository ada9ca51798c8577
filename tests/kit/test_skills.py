"""Skills, in the forms that people write."""

from agent_lessons.kit.errors import UsageError
from agent_lessons.kit.skills import find_skills
from harness import posix_only
import pytest
from samples import skill, written

WORDS = "Use when: asked"
HEADERS = {  # each has the description WORDS
    "quoted": 'description: "Use when: asked"',
    "single-quoted": "description: 'Use when: asked'  # a comment",
    "bare-colon": "description: Use when: asked",
    "folded": "description: >-\n  Use when:\n  asked\nlicense: MIT",
    "literal": "description: |\n  Use when:\n\n  asked\n",
    "next-line": "description:\n  Use when: asked",
    "wrapped": "description: Use\n  when: asked\nallowed-tools: Bash(git:*), Read",
    "tabbed": "description:\tUse when: asked",
    "flaw-elsewhere": "argument-hint: [name] or --list\ndescription: >\n  Use when: asked",
    "nested": 'metadata:\n  name: other\n  description: other\ndescription: "Use when: asked"',
    "lists": 'description: "Use when: asked"\n# tools\nallowed-tools:\n- Read\nversion: 1.0',
    "may-be-chosen": "description: Use when: asked\ndisable-model-invocation: false",
}


def found_in(folder):
    told = []
    return find_skills(folder, lambda label, text: told.append(text)), told


def test_each_way_of_writing_and_saving_a_skill_gives_the_same_menu(tmp_path):
    files = {f"{name}/SKILL.md": skill(name, header) for name, header in HEADERS.items()}
    files |= {
        "bom/SKILL.md": skill("bom").encode("utf-8-sig"),
        "crlf/SKILL.md": skill("crlf").replace("\n", "\r\n"),
        "spaced/SKILL.md": "\n" + skill("spaced").replace("---\n", "--- \n"),
        "ruled/SKILL.md": skill("ruled", body="One\n\n---\n\ndescription: Two"),
        "unnamed/SKILL.md": "---\ndescription: Use when: asked\n---",
        "lower/skill.md": skill("lower"),
        ".claude/skills/deep/SKILL.md": skill("deep"),
        "plugins/x/skills/y/z/SKILL.md": skill("z"),
        "skills/.curated/inner/SKILL.md": skill("inner"),
        "2048/SKILL.md": skill("2048"),
    }
    skills, told = found_in(written(tmp_path, files | {"node_modules/a/SKILL.md": skill("a")}))
    menu = {name: one.description for name, one in skills.items()}
    assert menu == {name.split("/")[-2]: WORDS for name in files}
    assert told == ["node_modules holds installed or compiled code."]


def test_a_broken_skill_is_named_and_the_others_load(tmp_path):
    broken = {
        "a": ("# No header", "must begin with a header"),
        "b": ("---\nname: b\ndescription: Unclosed", "must begin with a header"),
        "c": (skill("c", "description:"), "needs a description"),
        "d": (skill("d").encode("utf-16"), "save it as UTF-8"),
        "e": (skill("e", body="x" * 100_000), "over 100,000 characters"),
        "f": (skill("f", "description: A\ndisable-model-invocation: true"), "may not choose it"),
        "g": ("", "must begin with a header"),
        "twin": (skill("good"), "a second skill named good"),
    }
    files = {f"{name}/SKILL.md": text for name, (text, _) in broken.items()}
    skills, told = found_in(written(tmp_path, files | {"good/SKILL.md": skill("good")}))
    assert list(skills) == ["good"]
    for line, (name, (_, cause)) in zip(told, broken.items(), strict=True):
        assert (line.startswith(f"{name}/SKILL.md "), cause in line) == (True, True), line


def test_a_folder_with_no_skill_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"has no usable SKILL\.md"):
        found_in(tmp_path)


@posix_only
def test_a_skill_has_only_files_that_a_model_may_see_and_a_linked_one_is_named(tmp_path):
    files = dict.fromkeys(["a/notes.md", "a/prod.env", "a/local.md"], "")
    files |= {"a/SKILL.md": skill("a"), ".gitignore": "local.md"}
    folder = written(tmp_path / "skills", files)
    (folder / "b").symlink_to(written(tmp_path / "other", {"SKILL.md": skill("b")}))
    (folder / "a" / "link.md").symlink_to(tmp_path / "other" / "SKILL.md")
    skills, told = found_in(folder)
    assert {name: list(one.files) for name, one in skills.items()} == {"a": ["a/notes.md"]}
    assert told == ["b is a link. Use the real one, or a copy."]
