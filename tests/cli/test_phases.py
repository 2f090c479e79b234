"""`carrylens phases` on logs as people write them."""

import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from torch.utils.tensorboard import SummaryWriter

import carrylens
from carrylens.cli import app
from carrylens.instruments.learning.phases import run_phases

STEPS = np.arange(0, 12_000, 40)


def fall(at):
    return expit((at - STEPS) / 150) + np.random.default_rng(at).normal(0, 0.005, len(STEPS))


@pytest.fixture
def log(tmp_path):
    columns = {
        "val_loss": 4 * fall(6000),
        "val_acc": 1 - fall(6000),
        "lr": np.where(STEPS < 9000, 1e-3, 1e-4),
        "weight_norm_0": 8 + 6 * fall(2500),
        "token_0": 1.5 + 2 * fall(2000) - fall(8000),
    }
    pd.DataFrame({"step": STEPS} | columns).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def hundreds(events):
    return [round(event["step"], -2) for event in events]


def drawn_text(path):
    return [node.text for node in ElementTree.parse(path).findall(".//{*}text")]


def test_json_keeps_every_curve_with_its_kind(cli_json, log):
    found = {
        curve["name"]: (curve["kind"], hundreds(curve["changes"]), hundreds(curve["setbacks"]))
        for curve in cli_json("phases", log)["curves"]
    }
    assert found == {
        "val_loss": ("loss", [6000], []),
        "val_acc": ("accuracy", [6000], []),
        "lr": ("other", [], []),
        "weight_norm_0": ("other", [], []),
        "token_0": ("loss", [2000], [8000]),
    }


def test_text_and_plot_show_losses_and_accuracies_and_name_the_rest(cli, log, tmp_path):
    text = cli("phases", log, "--plot", tmp_path / "log.svg").out
    assert "not searched: lr, weight_norm_0" in text
    assert "No phase change" not in text
    assert "token_0" in text.partition("Setbacks")[2]
    headings = [word for word in drawn_text(tmp_path / "log.svg") if word in pd.read_csv(log)]
    assert [word for word in headings if word != "step"] == ["val_loss", "val_acc", "token_0"]
    assert "not searched: lr, weight_norm_0" in (tmp_path / "log.svg").read_text("utf-8")


def test_a_named_column_is_searched_whatever_its_kind(cli, cli_json, log):
    curves = cli_json("phases", log, "--column", "weight_*", "--column", "val_acc")["curves"]
    found = [(curve["name"], curve["kind"], hundreds(curve["changes"])) for curve in curves]
    assert found == [("val_acc", "accuracy", [6000]), ("weight_norm_0", "other", [2500])]
    assert carrylens.phases(log, column="val_*").names == ("val_loss", "val_acc")
    assert cli("phases", log, "--column", "nothing").status == 2


def test_a_runs_places_can_be_picked(cli_json, tiny_run, tmp_path):
    found = cli_json("phases", tiny_run.path, "--column", "mean", "--plot", tmp_path / "run.svg")
    assert [curve["name"] for curve in found["curves"]] == ["mean"]
    assert "place 0" not in drawn_text(tmp_path / "run.svg")


def test_learning_the_prior_in_two_stages_is_no_phase_change(tiny_run):
    losses = np.select([STEPS < 1000, STEPS < 6000], [1.5, np.log(2)], 0.05)
    table = pd.DataFrame({"step": STEPS / 400} | {f"place_{p}": losses for p in range(3)})
    parts = {name: getattr(tiny_run, name) for name in ("recipe", "config", "heldout", "answers")}
    changes = run_phases(
        SimpleNamespace(stages=(), losses=lambda: table, tracked_steps=(), **parts)
    ).changes
    assert changes[changes.curve == "place 2"].before.tolist() == pytest.approx([0.69], abs=0.02)
    assert (changes.curve == "place 0").sum() == 2


def test_any_name_is_drawn_as_it_is(cli, tmp_path):
    names = ["constructor", "toString", "__proto__", 'lr d="0.001234"', "a<b&c", "\x1b[31mred"]
    columns = {"step": STEPS} | dict.fromkeys(names, fall(6000))
    pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
    done = cli("phases", tmp_path / "log.csv", "--plot", tmp_path / "log.svg")
    assert done.status == 0
    assert "\x1b" not in done.out
    assert {*names[:-1], r"\x1b[31mred"} <= set(drawn_text(tmp_path / "log.svg"))


def save(path, **columns):
    """Curves over `STEPS`, in the format that the path's ending names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"step": STEPS} | columns)
    if path.suffix == ".csv":
        table.to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif path.suffix:
        table.to_json(path, orient="records", lines=path.suffix == ".jsonl")
    else:
        with SummaryWriter(path) as writer:
            for row in table.melt("step").itertuples():
                writer.add_scalar(row.variable, row.value, row.step)
    return path


def test_files_of_every_format_give_one_table_without_pytorch(tmp_path):
    falls = {"a.csv": 2000, "b.json": 3000, "c.jsonl": 4000, "d.xlsx": 5000, "e": 6000}
    for name, at in falls.items():
        save(tmp_path / name, loss=fall(at))
    code = (
        "import atexit, sys, carrylens.cli;"
        "atexit.register(lambda: print('torch' in sys.modules));"
        "carrylens.cli.main()"
    )
    command = [sys.executable, "-c", code, "phases", *falls, "--csv", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.split()[-1]) == (0, "", "False")
    changes = pd.read_csv(tmp_path / "out" / "phases-changes.csv").set_index("curve")
    assert changes.step.round(-2).to_dict() == {f"{n[0]} - loss": at for n, at in falls.items()}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["runs/a/logs/m.csv", "runs/b/logs/m.csv"], ["a", "b"]),
        (["lr0.1.csv", "lr0.2.json"], ["lr0.1", "lr0.2"]),
        (["m.csv", "m.json"], ["m.csv", "m.json"]),
        (["m.csv", "old/m.csv"], ["m", "old/m"]),
        (["here/a/m.csv", "far/away/b/log.csv"], ["a/m", "b/log"]),
    ],
)
def test_each_file_has_a_short_name_that_sets_it_apart(tmp_path, paths, names):
    files = [save(tmp_path / path, loss=1.0) for path in paths]
    assert carrylens.phases(files).names == tuple(f"{name} - loss" for name in names)
    assert carrylens.phases(files[:1]).names == ("loss",)
    assert carrylens.phases({"mine": files[0]}).names == ("mine - loss",)


def test_losses_pair_within_a_file_whatever_it_is_called_or_else_between_files(tmp_path):
    def pairs(*files):
        return carrylens.phases(files).grokking[["train", "test"]].to_numpy().tolist()

    both = {"loss": fall(2000), "val_loss": fall(6000)}
    names = ["test_run", "wd1.0", "wd10"]
    files = [save(tmp_path / f"{name}.csv", **both) for name in names]
    assert pairs(*files) == [[f"{name} - loss", f"{name} - val_loss"] for name in names]
    train, test = save(tmp_path / "train.csv", loss=fall(2000)), tmp_path / "test.csv"
    assert pairs(train, save(test, loss=fall(6000))) == [["train - loss", "test - loss"]]


def test_several_files_share_a_panel_for_each_metric(cli, tmp_path):
    names = ["constructor", "<b>&"]
    files = [save(tmp_path / f"{name}.csv", loss=fall(2000), acc=1 - fall(2000)) for name in names]
    assert cli("phases", *files, "--plot", tmp_path / "all.svg").status == 0
    words = [word for word in drawn_text(tmp_path / "all.svg") if word in [*names, "loss", "acc"]]
    assert sorted(words) == sorted([*names, "loss", "acc"])
    paths = ElementTree.parse(tmp_path / "all.svg").findall(".//{*}path")
    lines = [path.get("stroke") for path in paths if path.get("d", "").count("L") > 100]
    assert (len(lines), len(set(lines))) == (4, 2)


def test_steps_and_epochs_warn_and_share_no_panel(cli, tmp_path):
    steps = save(tmp_path / "a.csv", loss=fall(2000))
    (tmp_path / "b.csv").write_text(steps.read_text().replace("step", "epoch"))
    done = cli("phases", steps, tmp_path / "b.csv", "--plot", tmp_path / "all.svg")
    assert "'b - loss' counts epochs" in done.err
    assert {"a - loss", "b - loss"} <= set(drawn_text(tmp_path / "all.svg"))


def test_a_file_without_the_column_is_named(cli, log, tmp_path):
    done = cli("phases", log, save(tmp_path / "b.csv", loss=1.0), "--column", "val_acc")
    assert "log - val_acc" in done.out
    assert "b.csv has none of the columns" in done.err


def test_a_short_curve_is_not_called_steady(cli, tmp_path):
    (tmp_path / "log.json").write_text('{"loss": [9, 9, 9, 1, 1, 1]}')
    text = cli("phases", tmp_path / "log.json").out
    assert "loss: too few points to tell" in text
    assert "No phase change" not in text


def test_mistakes_among_several_files(cli, log, tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "out" / "phases-curves.csv", loss=1.0)
    save(tmp_path / "hf" / "checkpoint-9" / "trainer_state.json", loss=1.0)
    (tmp_path / "config.json").write_text('{"lr": 0.1}')
    for arguments, cause in [
        (["./log.csv"], "given twice"),
        (["nowhere.csv"], "nowhere.csv does not exist"),
        (["config.json"], "config.json has no list of numbers"),
        ([tiny_run.path], "runs are read one at a time"),
        (["hf"], "such as hf/checkpoint-9/trainer_state.json"),
        (["out/phases-curves.csv", "--csv", "out"], "would overwrite"),
        ([f"{number}.csv" for number in range(100)], "101 files"),
    ]:
        done = cli("phases", log, *arguments, "--json")
        assert (done.status, done.out) == (2, "")
        assert cause in done.err


def test_help_shows_no_python_types(cli):
    for command in app.registered_commands:
        assert "list[" not in cli(command.name, "--help").out
