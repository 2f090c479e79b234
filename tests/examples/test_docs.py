"""The manual's commands, snippets and links."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from typer.main import get_command

import carrylens
from carrylens.cli import app, main
from carrylens.experiments import EXPERIMENTS
from carrylens.experiments.paper.figures.learning import HISTORY
from carrylens.training.presets import PRESETS

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SMALLER = {"22662+22342": "26+23", "1000000": "100"}  # the tiny study has two digits
SMALLER |= {"600": "20", "200": "10", "checkpoints=100,200,400": "checkpoints=5,10"}
COMMANDS = get_command(app).commands


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("carrylens ")]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_command_in_the_manual_parses():
    found = [command for page in PAGES for command in commands(page)]
    assert len(found) > 10
    for name, *arguments in found:
        COMMANDS[name].make_context(name, arguments)


@pytest.fixture
def _brief_presets(monkeypatch):
    for name, recipe in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(recipe, steps=20, evaluations=2, checkpoints=1))


@pytest.mark.usefixtures("_brief_presets", "few_questions")
@pytest.mark.parametrize("page", ["README.md", "circuits.md", "training.md"])
def test_the_quick_commands_run(page, tiny_study, tmp_path):
    """Those on other pages take minutes, or need a cluster or the reader's own files."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "quick").symlink_to(tiny_study.path)
    quick = [command for command in commands(page) if command[0] not in ("study", "sweep")]
    assert len(quick) >= 3
    for command in quick:
        if command[0] == "handbuilt":
            command += ["--digits", "2"]
        with pytest.raises(SystemExit, match=r"^0$"):
            main([SMALLER.get(word, word) for word in command])


@pytest.mark.usefixtures("_brief_presets", "brief_rules", "brief_searches")
@pytest.mark.parametrize(
    "page", ["README.md", "circuits.md", "detector.md", "rule.md", "training.md"]
)
def test_snippets_run(page):
    snippets = blocks(page, "python")
    assert snippets
    exec("\n".join(snippets), {})


@pytest.mark.usefixtures("_brief_presets", "few_questions", "no_workers", "no_page")
def test_the_experiments_run(capsys, monkeypatch, measure_only):
    measure_only(monkeypatch, *HISTORY)  # enough for the chart that it saves
    code = "\n".join(blocks("experiments.md", "python"))
    exec(code.replace("seeds=5", "seeds=1").replace("steps=1500", "steps=20"), {})
    assert "not_tested" in capsys.readouterr().out  # in 20 steps, no model learns to add
    assert Path("out/order.svg").exists()


@pytest.mark.usefixtures("no_workers")
def test_the_toy_experiment_needs_one_line_elsewhere(cli, tiny_settings):
    toy = {}
    exec(*blocks("extending.md", "python"), toy)
    EXPERIMENTS.append(toy["EXPERIMENT"])
    try:
        settings = [f"--set={name}={value}" for name, value in tiny_settings.items()]
        done = cli("study", "--preset=growth", "--seeds=5", "--out=growth", *settings, "--lr=0.2")
        assert done.out.startswith("supported    embedding-grows")
        assert len(carrylens.load_study("growth").table("growth")) == 5
    finally:
        EXPERIMENTS.pop()
    assert 'id="chart-1-growth"' in Path("growth/report.html").read_text("utf-8")


@pytest.mark.usefixtures("no_workers", "no_page")
def test_the_sweeps_run():
    code = "\n".join(blocks("sweeps.md", "python"))
    exec(code.replace("seeds=6", "seeds=1").replace("steps=600", "steps=12"), {})
    assert Path("out/units.pdf").exists()


def test_the_files_that_the_manual_names_exist():
    files = [path.as_posix() for path in ROOT.glob("[!.o]*/**/*.py")]
    for page in PAGES.values():
        for name in re.findall(r"`([\w/]+/\w+\.py)`", page.read_text("utf-8")):
            assert name.startswith("growth/") or any(f.endswith(f"/{name}") for f in files), name


def test_the_notebook_is_the_tutorial_and_runs(capsys):
    cells = json.loads((ROOT / "examples" / "tutorial.ipynb").read_text("utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert code == [block.strip() for block in blocks("tutorial.md", "python")]
    exec("\n".join(code), {})
    follows = re.findall(r"follows the donor in (\d+)%", capsys.readouterr().out)
    assert int(follows[-1]) > 90


def test_the_reference_names_every_command_and_function():
    text = PAGES["reference.md"].read_text("utf-8")
    assert [n for n in [*COMMANDS, *carrylens.__all__] if not re.search(rf"`{n}\b", text)] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
