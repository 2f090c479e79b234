import shutil
from pathlib import Path

import pandas as pd
import pytest

import carrylens
from carrylens.studies.planning.grid import Grid, read_grid
from carrylens.studies.planning.members import plan_training
from carrylens.support.errors import InputError

CLEAN = "seeds = 2\n[settings]\nd_mlp = 8\n[grid]\nlr = [1e-3, 0.01]\n"


def test_a_grid_gives_one_tidy_table(tiny_settings, tmp_path, no_workers, no_page, accuracy_alone):
    file = tmp_path / "grid.toml"
    file.write_text('seeds = 1\n[grid]\nlr = [1e-3, 0.01]\ncurriculum = ["no-carry:5"]\n')
    carrylens.study(grid=file, out=tmp_path / "out", progress=False, **tiny_settings)
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    assert table.columns.tolist()[:6] == ["run", "recipe", "seed", "lr", "status", "accuracy"]
    trained = [carrylens.load_run(tmp_path / "out" / "runs" / name).recipe for name in table.run]
    assert table.lr.tolist() == [recipe.lr for recipe in trained] == [1e-3, 0.01]
    assert {recipe.curriculum for recipe in trained} == {"no-carry:5"}
    assert table.loss[0] != table.loss[1]


def test_a_name_that_is_a_formula_stays_text(
    tiny_run, tmp_path, no_workers, no_page, accuracy_alone
):
    carrylens.study(shutil.copytree(tiny_run.path, tmp_path / "=1+1"), out=tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "results.csv").run.tolist() == ["'=1+1"]


def test_the_example_grid_has_every_combination():
    asked = read_grid(Path(__file__).parents[3] / "examples" / "grid.toml")
    members = plan_training([asked.preset], asked.seeds, asked.settings, asked.grid)
    points = {(member.recipe.lr, member.recipe.heads, member.seed) for member in members}
    assert len(points) == len({member.name for member in members}) == 16


@pytest.mark.parametrize(
    "text",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n\r\n"), CLEAN.upper().replace("_", "-")],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "g.toml").write_bytes(text.encode())
    assert read_grid(tmp_path / "g.toml") == Grid((), 2, {"d_mlp": 8}, {"lr": [1e-3, 0.01]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid\n", "not TOML"),
        ("steps = 5\n", r"go under \[settings\] or \[grid\]"),
        ("seeds = 'many'\n", "seeds cannot be 'many'"),
        ("[grid]\nlr = 0.1\n", "must be a list"),
        ("[grid]\nlr = []\n", "must be a list"),
        ("[grid]\nlr = [0.1, 0.1]\n", "twice"),
        ("[grid]\nlr = [0.1]\nLR = [0.2]\n", "in two ways"),
        ("[grid]\nlrr = [0.1]\n", "did you mean lr"),
        ("[grid]\nheads = [4, 5]\n", "5 heads do not divide"),
        ("[settings]\nlr = 0.1\n[grid]\nlr = [0.2]\n", "both set and varied"),
        (
            f"[grid]\nsteps = {list(range(1, 99))}\nd_mlp = {list(range(1, 99))}\n",
            "limit is 10,000",
        ),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(text, cause, tmp_path):
    (tmp_path / "g.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        carrylens.study(grid=tmp_path / "g.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
