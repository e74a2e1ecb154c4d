"""Build loopcap-slim: loopcap's code, without the dependencies that one of its extras names."""

import tomllib
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
FULL = HERE / "full" if (HERE / "full").is_dir() else HERE.parent  # An sdist carries a copy.


class Metadata(MetadataHookInterface):
    def update(self, metadata):
        project = tomllib.loads((FULL / "pyproject.toml").read_text("utf-8"))["project"]
        required = {Requirement(line).name: line for line in project["dependencies"]}
        extras = project["optional-dependencies"]
        del extras["dev"]
        optional = {line for lines in extras.values() for line in lines}
        metadata.update({key: project[key] for key in metadata["dynamic"]})
        metadata["dependencies"] = [line for name, line in required.items() if name not in optional]
        metadata["optional-dependencies"] = {
            extra: [required.get(line, line) for line in lines] for extra, lines in extras.items()
        }


class Files(BuildHookInterface):
    def initialize(self, version, build_data):
        if self.target_name == "sdist":
            files = {path: f"full/{path}" for path in ("src/loopcap", "pyproject.toml", "LICENSE")}
        else:
            files = {"src/loopcap": "loopcap"}
            build_data["extra_metadata"][str(FULL / "LICENSE")] = "LICENSE"
        build_data["force_include"] |= {str(FULL / path): to for path, to in files.items()}
