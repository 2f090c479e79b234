"""Print the oldest version of each dependency that pyproject.toml allows, as constraints for pip.

A package that constraints.txt pins is left out, and so stays at that version.
"""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
pinned = {line.partition("==")[0] for line in Path("constraints.txt").read_text().splitlines()}
for dependency in project["dependencies"]:
    floor = re.match(r"([\w-]+)>=([\d.]+)", dependency)
    if floor is None:
        raise SystemExit(f"pyproject.toml must give the oldest version, as name>=1.2: {dependency}")
    name, version = floor.groups()
    if name not in pinned:
        print(f"{name}=={version}")
