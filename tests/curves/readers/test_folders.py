"""MLflow's folders, and those with a JSON file for each epoch."""

import json

import pytest

from carrylens.curves.readers.reading import read_curves
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

POINTS = {0: 2.5, 20: 1.25, 100: 0.5}
CURVE = (list(POINTS), list(POINTS.values()))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def mlflow_run(folder, metrics, ending=""):
    write(folder / "meta.yaml", "status: 3\n")
    write(folder / "params" / "lr", "0.001")
    for name, logged in metrics.items():
        lines = [f"1735689600123 {value} {step}{ending}\n" for step, value in logged]
        write(folder / "metrics" / name, "".join(lines))


@pytest.mark.parametrize("ending", ["", " mnist 7f3a"])  # MLflow 3 may name the data set
def test_an_mlflow_run(tmp_path, points, ending):
    names = ["loss", "metrics/Val Acc"]
    mlflow_run(tmp_path / "0" / "abc", dict.fromkeys([*names, "epoch"], POINTS.items()), ending)
    for source in (".", "0/abc", "0/abc/metrics"):
        assert points(tmp_path / source) == dict.fromkeys(names, CURVE)
    assert points(tmp_path / "0/abc/metrics/loss") == {"loss": CURVE}


def test_each_run_of_an_mlflow_experiment_has_its_name(tmp_path, points):
    for run in "ab":
        mlflow_run(tmp_path / run, {"loss": POINTS.items()})
    assert points(tmp_path) == {"a - loss": CURVE, "b - loss": CURVE}


def test_a_single_result_in_mlflow_is_on_no_axis_of_its_own(tmp_path, points):
    mlflow_run(tmp_path, {"loss": POINTS.items(), "test_acc": [(0, 0.9)]})
    assert points(tmp_path) == {"loss": CURVE, "test_acc": ([0], [0.9])}


def test_mlflow_metrics_that_were_logged_without_a_step(tmp_path, points):
    mlflow_run(tmp_path, {"loss": [(0, 2.5), (0, "nan"), (0, 0.5)]})
    with pytest.warns(InputWarning, match="diverged"):
        assert points(tmp_path) == {"loss": ([0, 2], [2.5, 0.5])}


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("epoch_{}.json", "epochs"),
        ("{:04}.json", "steps"),
        ("run2/step-{}/eval.json", "steps"),
        ("metrics{}.json", "steps"),
    ],
)
def test_a_json_file_for_each_epoch(tmp_path, points, name, unit):
    write(tmp_path / "config.json", '{"lr": 0.1}')
    for step, loss in POINTS.items():
        write(tmp_path / name.format(step), json.dumps({"loss": loss}))
        write(tmp_path / f"checkpoint-{step}" / "config.json", '{"layers": 2}')
    assert points(tmp_path) == {"loss": CURVE}
    assert read_curves(tmp_path)[0].axis.unit == unit
    with pytest.raises(InputError, match="give their folder"):
        points([tmp_path / name.format(step) for step in POINTS])


def test_the_keys_of_an_epoch_need_not_name_a_metric(tmp_path, points):
    for step, value in POINTS.items():
        write(tmp_path / f"epoch_{step}.json", json.dumps({"no_carry": value}))
    assert points(tmp_path) == {"no_carry": CURVE}


def test_a_step_in_the_files_counts_for_more_than_their_numbers(tmp_path, points):
    for number, (step, loss) in enumerate(POINTS.items()):
        for split in ("train", "val"):
            write(tmp_path / f"{split}_{number}.json", json.dumps({"step": step, "loss": loss}))
    assert points(tmp_path) == {"train_* - loss": CURVE, "val_* - loss": CURVE}


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("seed_{}.json", {"loss": 0.5}),
        ("log_{}.json", {"loss": [0.5] * 20}),
        ("checkpoint-{}/trainer_state.json", {"best_loss": 0.5}),
    ],
)
def test_numbered_files_that_are_no_epochs(tmp_path, points, name, saved):
    for number in range(30):
        write(tmp_path / name.format(number), json.dumps(saved | {"acc": number}))
    with pytest.raises(InputError, match="Name the files to read"):
        points(tmp_path)
