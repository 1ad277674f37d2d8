"""Print what Stillery and the named extras require, less the packages that only workers need."""

import re
import sys
import tomllib
from pathlib import Path

ONLY_FOR_WORKERS = {"timm", "torch", "torchvision", "transformers"}

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [project["optional-dependencies"][extra] for extra in sys.argv[1:]]
for requirements in (project["dependencies"], *extras):
    for requirement in requirements:
        if re.split(r"[^\w.-]", requirement)[0] not in ONLY_FOR_WORKERS:
            print(requirement)
