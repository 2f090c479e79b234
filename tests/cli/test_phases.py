"""`carrylens phases` on logs as people write them."""

from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import carrylens
from carrylens.cli import app
from carrylens.learning.phases import run_phases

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
    changes = run_phases(SimpleNamespace(losses=lambda: table, **parts)).changes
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


def test_help_shows_no_python_types(cli):
    for command in app.registered_commands:
        assert "list[" not in cli(command.name, "--help").out
