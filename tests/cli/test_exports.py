"""What the commands save for use elsewhere."""

import shutil

import numpy as np
import pandas as pd
import pytest

from carrylens.model.handbuilt import build_adder
from carrylens.reporting import page
from carrylens.runs.saving import save_model


@pytest.mark.parametrize("command", ["evaluate", "phases", "mistakes", "knockouts", "neurons"])
def test_tables_are_saved_as_they_are_printed(cli_json, tiny_run, command, tmp_path):
    printed = cli_json(command, tiny_run.path, "--csv", tmp_path)
    saved = {
        path.stem.removeprefix(f"{command}-"): pd.read_csv(path) for path in tmp_path.iterdir()
    }
    shared = (saved.keys() & printed.keys()) - {"accuracy", "curves"}
    assert shared
    assert all(len(saved[name]) == len(printed[name]) for name in shared)


def test_a_curves_name_is_no_formula_in_csv(cli_json, tmp_path):
    pd.DataFrame({"step": range(50), "=1+1": np.linspace(2, 1, 50)}).to_csv(
        tmp_path / "in.csv", index=False
    )
    cli_json("phases", tmp_path / "in.csv", "--csv", tmp_path / "tables")
    assert set(pd.read_csv(tmp_path / "tables" / "phases-curves.csv").curve) == {"'=1+1"}


@pytest.mark.parametrize(("name", "status"), [("curves.csv", 0), ("phases-curves.csv", 2)])
def test_saved_tables_spare_the_file_they_came_from(name, status, cli, tmp_path):
    text = "step,loss\n" + "".join(f"{step},1\n" for step in range(50))
    (tmp_path / name).write_text(text)
    assert cli("phases", tmp_path / name, "--csv", tmp_path).status == status
    assert (tmp_path / name).read_text() == text


def test_an_export_comes_back_whole(cli_json, adder_run, tmp_path):
    printed = cli_json("export", adder_run.path, "--out", tmp_path / "adder.safetensors")
    assert cli_json("import", printed["weights"], "--out", tmp_path / "run")["accuracy"] == 1


def test_an_unknown_option_is_refused_until_it_is_waived(cli, adder_run, tmp_path):
    cli("export", adder_run.path, "--out", tmp_path / "adder.safetensors")
    (tmp_path / "config.json").write_text('{"flavour": 2}')
    command = ("import", tmp_path / "adder.safetensors", "--out", tmp_path / "run")
    refused = cli(*command)
    assert refused.status == 2
    assert "flavour=2 in config.json" in refused.err
    assert cli(*command, "--ignore-option", "flavour").status == 0


def test_the_options_of_import_show_no_python_types(cli):
    _, options = cli("import", "--help").out.split("Options:")
    assert "<" not in options


def test_figures_come_as_pdf_and_png(cli, tiny_study, tmp_path, monkeypatch):
    folder, figures = shutil.copytree(tiny_study.path, tmp_path / "study"), page.place_figures
    monkeypatch.setattr(page, "place_figures", lambda *groups: [next(figures(*groups))])
    assert cli("report", folder, "--figures", "jpg").status == 2
    assert cli("report", folder, "--figures", "PDF, .png").status == 0
    stem = folder / "figures" / "1-quick-all-digits"
    assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_enriched_questions_bring_out_a_missing_usesum9(cli, cli_json, tmp_path):
    run = save_model(build_adder("no-usesum9", 2).model, "adder", tmp_path).path
    scores = cli_json("evaluate", run, "--distribution", "Enriched", "--questions", 20_000)
    # Wrong when the units carry and the tens sum to 9; in 40 % of questions, 40 % of columns do.
    expected = 0.6 * 0.45 * 0.1 + 0.4 * (0.6 * 0.45) * (0.4 + 0.6 * 0.1)
    assert scores["wrong"] / 20_000 == pytest.approx(expected, abs=0.006)
    assert scores["low"] < scores["accuracy"] < scores["high"]
    assert cli("evaluate", run, "--distribution", "odd").status == 2
