"""Print the lowest version that pyproject.toml allows of each requirement, for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = (own for name, own in project["optional-dependencies"].items() if name != "torch")
for requirements in (project["dependencies"], *extras):
    print("\n".join(requirements).replace(">=", "=="))
