"""Puts the lessons inside a wheel, so that `lessons` works with no checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleTheCourse(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        root = Path(self.root)
        manifest = root / "tools/agent_lessons/projects/manifest.txt"
        for pattern in manifest.read_text(encoding="utf-8").split():
            for path in root.glob(pattern):
                inside = f"agent_lessons/bundled/{path.relative_to(root).as_posix()}"
                build_data["force_include"][str(path)] = inside
