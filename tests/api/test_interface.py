"""The public interface against `fixtures/interface.txt`, to which lines may only ever be added."""

import ast
import inspect
import json
import re
import shutil
import subprocess
import sys
from operator import attrgetter
from pathlib import Path

import pytest
from typer.main import get_command

import carrylens
from carrylens.cli import app, main
from carrylens.model.handbuilt import build_adder
from carrylens.runs.run import fingerprint

ROOT = Path(__file__).parents[2]
PROMISED = (ROOT / "tests" / "fixtures" / "interface.txt").read_text("utf-8").splitlines()
BUILT_BY_USERS = ("Intervention", "Questions", "Tracker")
METHODS = (
    "Run.losses",
    "Study.compare",
    "Study.judge",
    "Study.measure",
    "Study.summarise",
    "Study.table",
)


def promised(kind):
    return {line.removeprefix(f"{kind} ") for line in PROMISED if line.startswith(f"{kind} ")}


def python_lines():
    for name in carrylens.__all__:
        yield name
        if inspect.isfunction(thing := getattr(carrylens, name)) or name in BUILT_BY_USERS:
            yield from parameter_lines(name, thing)
    for name in METHODS:
        yield from parameter_lines(name, attrgetter(name)(carrylens))


def parameter_lines(name, function):
    for index, p in enumerate(inspect.signature(function).parameters.values()):
        position = f" at {index}" * (p.kind is p.POSITIONAL_OR_KEYWORD)
        yield f"{name}({p.replace(annotation=p.empty)}){position}"


def flag_lines():
    for name, command in get_command(app).commands.items():
        yield from (f"{name} {flag}" for parameter in command.params for flag in parameter.opts)


def key_paths(path, value):
    """Keys that are data, such as the names of runs, are left out."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(path, item)}
    keyed_by_data = (".seeds", ".by_depth", ".verdict_without", ".parameters")
    if isinstance(value, dict) and not path.endswith(keyed_by_data):
        return {found for key, item in value.items() for found in key_paths(f"{path}.{key}", item)}
    return {path}


def test_functions_and_their_arguments():
    assert set(python_lines()) == promised("python")


def test_editors_are_shown_the_names_that_are_imported_when_used():
    source = ast.parse(Path(carrylens.api.__file__).read_text("utf-8"))
    imports = [node for node in ast.walk(source) if isinstance(node, ast.ImportFrom)]
    shown = {alias.asname for node in imports for alias in node.names if alias.asname}
    assert shown == set(carrylens.__all__)


def test_the_phases_of_a_file_are_found_without_pytorch(tmp_path):
    (tmp_path / "run.csv").write_text("loss\n" + "2\n" * 30 + "1\n" * 30)
    code = (
        "import atexit, sys, carrylens.cli;"
        "atexit.register(lambda: print(sorted({'torch', 'numba'} & set(sys.modules))));"
        "carrylens.cli.main(['phases', 'run.csv'])"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1] == b"[]"


def test_commands_and_their_flags():
    assert {line for line in flag_lines() if " --" in line} == promised("flag")


def test_the_reference_lists_exactly_the_promised_attributes():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    for name in {line.partition(".")[0] for line in promised("attribute")}:
        (row,) = re.findall(rf"^\| `{name}` .*", reference, re.MULTILINE)
        # Whole names only: `step` is not documented by `steps`.
        documented = set(re.findall(r"`(\w+)[`(]", row))
        kind = getattr(carrylens, name)
        existing = {*dir(kind), *kind.__dataclass_fields__}
        attributes = {
            line.removeprefix(f"{name}.")
            for line in promised("attribute")
            if line.startswith(f"{name}.")
        }
        assert documented & existing == attributes, name


COMMANDS = [
    "ablate ADDER --column 1 --size 1 --ablation zero",
    "ask ADDER 1+1",
    "circuit ADDER",
    "evaluate ADDER --questions 100",
    "export ADDER --out a.safetensors",
    "handbuilt --digits 1 --out run",
    "knockouts TINY --questions 10",
    "mistakes TINY",
    "neurons ADDER --column 1",
    "phases curves.csv",
    "probes TINY",
    "report STUDY",
    "rule BLIND",
]


@pytest.fixture
def printed_keys(adder_run, tiny_run, tmp_path, monkeypatch, capsys, no_page):
    monkeypatch.chdir(tmp_path)
    study = shutil.copytree(ROOT / "tests" / "fixtures" / "study-format-1", "study")
    paths = {"ADDER": adder_run.path, "TINY": tiny_run.path, "STUDY": study}
    paths["BLIND"] = carrylens.handbuilt("no-usesum9", digits=2, out="blind").path
    rows = [(s, 2.0 * (s < 50) + (s == 120), 2.0 * (s < 150) + 0.1, s // 100) for s in range(200)]
    rows = [(*row, 0.1 ** row[0]) for row in rows]  # gradual, and too brief to be sure of
    lines = [
        "step,train loss,test loss,rising loss,decay",
        *(",".join(map(str, row)) for row in rows),
    ]
    Path("curves.csv").write_text("\n".join(lines))

    def keys(command):
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*(str(paths.get(word, word)) for word in command.split()), "--json"])
        return key_paths(command.split()[0], json.loads(capsys.readouterr().out))

    return keys


@pytest.mark.usefixtures("brief_rules")
@pytest.mark.parametrize("command", COMMANDS)
def test_json_keys(command, printed_keys):
    name = command.split()[0]
    assert printed_keys(command) == {k for k in promised("json") if k.startswith(f"{name}.")}


def test_a_models_fingerprint_never_changes():
    assert {fingerprint(build_adder(digits=1).model)} == promised("fingerprint")
