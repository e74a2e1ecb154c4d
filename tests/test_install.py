"""The slim install: its lists agree with the code, and a missing part names its extra."""

import ast
import json
import os
import subprocess
import sys
import threading
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from loopcap.cli.hosting import programs
from loopcap.cli.settings import ModelSettings
from loopcap.extras import MODULES, MissingExtraError
from tests.acceptance.fake_provider import FakeProvider

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = {name: lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"}
OPTIONAL = {line for lines in EXTRAS.values() for line in lines}
SLIM = [line for line in PROJECT["dependencies"] if Requirement(line).name not in OPTIONAL]
AGENT = '''
from loopcap import Agent, tool

@tool
def refund(order: str) -> dict:
    """Refund."""
    return {"refunded": order}

agent = Agent([refund])
'''


def installed_by(lines):
    """Return the distributions that these requirements bring, as installed here."""
    found, waiting = set(), [Requirement(line) for line in lines]
    while waiting:
        wanted = waiting.pop()
        for extra in {"", *wanted.extras}:
            if (key := (canonicalize_name(wanted.name), extra)) not in found:
                found.add(key)
                needs = map(Requirement, metadata.requires(wanted.name) or ())
                waiting += [n for n in needs if not n.marker or n.marker.evaluate({"extra": extra})]
    return {name for name, _ in found}


def modules_of(lines):
    files = (file for name in installed_by(lines) for file in metadata.files(name))
    return {file.parts[0].removesuffix(".py") for file in files}


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_full_install_has_the_extras_that_only_the_slim_one_needs():
    required = {Requirement(line).name for line in PROJECT["dependencies"]}
    assert {*EXTRAS["local"], *EXTRAS["documents"], *EXTRAS["uvloop"]} <= required


def test_every_import_is_in_the_slim_install_or_names_an_extra_that_has_it():
    named = {module for modules in MODULES.values() for module in modules}
    outside = set(imported_modules()) - sys.stdlib_module_names - {"loopcap"} - modules_of(SLIM)
    assert outside - named == {"uvloop"}, "only uvloop may be absent from loopcap.extras.MODULES"
    for extra, modules in MODULES.items():
        assert set(modules) <= modules_of(EXTRAS[extra])


def test_only_loopcaps_own_imports_are_explained():
    program = """
import importlib.util
import loopcap
assert importlib.util.find_spec("numpy") is None
for module in ("numpy", "loopcap.models.embeddings"):
    try:
        __import__(module)
    except ModuleNotFoundError as error:
        print(isinstance(error, loopcap.LoopcapError), error)
"""
    bare = [sys.executable, "-S", "-c", program]  # -S leaves out every installed package.
    ran = subprocess.run(bare, env={**os.environ, "PYTHONPATH": ROOT / "src"}, capture_output=True)
    theirs, ours = ran.stdout.decode().splitlines()
    assert theirs == "False No module named 'numpy'"
    assert ours.startswith("True") and "`local` extra" in ours


@pytest.mark.slow
def test_the_slim_wheel_runs_a_hosted_agent_with_only_its_own_requirements(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT / "slim", check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (built,) = metadata.distributions(path=[str(site)])
    required = [line for line in built.requires if "extra ==" not in line]
    assert set(map(Requirement, required)) == set(map(Requirement, SLIM))
    # Links to the packages installed here stand in for a download.
    size = 0
    for name in installed_by(required):
        for file in metadata.files(name):
            if file.parts[0] != ".." and file.locate().is_file():
                size += 0 if file.suffix == ".pyc" else file.locate().stat().st_size
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                (site / file).unlink(missing_ok=True)
                (site / file).symlink_to(file.locate())
    assert size + sum(file.size or 0 for file in built.files) < 100e6

    def loopcap(*args):
        command = [sys.executable, "-S", "-c", "from loopcap.cli import main; main()", *args]
        env = {"PYTHONPATH": site, "HOME": tmp_path, "LOOPCAP_DB": tmp_path / "db"}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    (tmp_path / "shop.py").write_text(AGENT)
    with FakeProvider() as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        hosted = "--model", "openai:steps-1", "--base-url", f"{provider.url}/v1"
        ran = loopcap("run", "shop.py:agent", "Refund it", "--json", *hosted)
        provider.shutdown()
    assert ran.returncode == 0, ran.stderr
    assert "refunded" in json.loads(ran.stdout)["evidence"][0]["result"]
    for args, extra in [(("run", "shop.py:agent", "Hi"), "local"), (("serve",), "server")]:
        ran = loopcap(*args)
        assert ran.returncode == 2 and f"`{extra}` extra" in ran.stderr, ran.stderr
        assert "Traceback" not in ran.stderr


def test_a_slim_install_serves_a_users_agent_without_the_ready_ones(tmp_path, monkeypatch):
    def missing():
        raise MissingExtraError("filelock is not installed.")

    monkeypatch.setattr("loopcap.load_model", missing)
    (tmp_path / "shop.py").write_text(AGENT)
    served = programs(ModelSettings(), [f"{tmp_path / 'shop.py'}:agent"], False, [])
    assert [program.name for program in served] == ["agent"]
