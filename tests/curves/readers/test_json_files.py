import json
import re

import pandas as pd
import pytest

from carrylens.curves.readers import table
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

STEPS, VALUES = [0, 20, 100], [2.5, 1.25, 0.5]
LOSS = {"loss": (STEPS, VALUES)}
FRAME = pd.DataFrame({"step": STEPS, "loss": VALUES})
RECORDS = FRAME.to_dict("records")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def read(tmp_path, points):
    def read(content, name="run.json"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return points(tmp_path / name)

    return read


@pytest.mark.parametrize("orient", ["columns", "records", "split", "index", "table"])
def test_every_form_that_pandas_writes(read, orient):
    assert read(FRAME.to_json(orient=orient)) == LOSS


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"config": {"layers": [8, 8]}, "best_epoch": 7, "epoch": STEPS, "loss": VALUES}),
        json.dumps(
            {"loss": {str(s): v for s, v in zip(STEPS, VALUES, strict=True)}}, sort_keys=True
        ),
        json.dumps({"tags": ["a", "b"], "metrics": RECORDS, "empty": []}, indent=1),
        "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
        lines(*RECORDS),
        "\ufeff" + lines(*RECORDS).replace("\n", "\r\n\r\n"),
        lines({"config": {"lr": 0.1}}, *RECORDS),
        lines({"type": "setup", "steps": 3000, "lr": 0.1, "width": 8}, *RECORDS, {"best_loss": 1}),
        lines(*({" Step": r["step"], "loss": str(r["loss"]), "acc": None} for r in RECORDS)),
        lines(*({"current_steps": r["step"], "epoch": 0.1, "loss": r["loss"]} for r in RECORDS)),
        lines(*RECORDS[:2], {"global_step": 100, "loss": 0.5}),
    ],
)
@pytest.mark.parametrize("name", ["run.json", "RUN.JSONL"])
def test_the_way_it_is_saved_does_not_change_its_curve(read, text, name):
    assert read(text, name) == LOSS


def test_json_lines_in_a_text_file(read):
    assert read(lines(*RECORDS), "log.txt") == LOSS


def test_tensorboards_download(read):
    rows = [[1.7e9 + step, step, value] for step, value in zip(STEPS, VALUES, strict=True)]
    assert read(json.dumps(rows)) == {"Value": (STEPS, VALUES)}


def test_nested_records(read):
    found = read(lines(*({"step": s, "train": {"loss": s, "acc": [1, s]}} for s in STEPS)))
    assert found == {
        "train/loss": (STEPS, STEPS),
        "train/acc[0]": (STEPS, [1, 1, 1]),
        "train/acc[1]": (STEPS, STEPS),
    }


def test_interleaved_records(read):
    first, *others = RECORDS
    test = ([0], [9])
    assert read(lines(first, {"step": 0, "val_loss": 9}, *others)) == LOSS | {"val_loss": test}
    marked = read(lines(first, {"step": 0, "split": "val", "loss": 9}, *others))
    assert marked == LOSS | {"val - loss": test}


def test_records_without_a_step_are_placed_between_the_others(read):
    records = [RECORDS[0], {"val_loss": 9}, RECORDS[1], {"val_loss": 8}, RECORDS[2]]
    with pytest.warns(InputWarning, match="'val_loss' has no step in 2 of its 2 rows"):
        assert read(lines(*records)) == LOSS | {"val_loss": ([10, 60], [9, 8])}
    with pytest.warns(InputWarning, match="no record has a step"):
        read(lines({"loss": 3}, {"val_loss": 9}, {"loss": 2}, {"val_loss": 8}))


def test_a_last_line_cut_off_by_a_kill(read):
    with pytest.warns(InputWarning, match="left out line 4: not a whole JSON record"):
        assert read(lines(*RECORDS) + '{"step": 120, "loss": 0.') == LOSS


def test_a_run_that_was_killed_and_resumed(read):
    config = {"steps": 100, "seed": 1}
    killed = lines(config, RECORDS[0], {"step": 20, "loss": 7}, {"step": 40, "loss": 7}) + '{"st'
    with pytest.warns(InputWarning) as warned:
        assert read(killed + lines(config, *RECORDS[1:])) == LOSS
    cut, resumed = (str(warning.message) for warning in warned)
    assert "line 5" in cut
    assert "from step 40 back to 20" in resumed


def test_a_logged_nan_warns(read):
    with pytest.warns(InputWarning, match="first at step 120"):
        assert read(lines(*RECORDS, {"step": 120, "loss": float("nan")})) == LOSS


def test_half_a_character_in_a_key(read):
    assert list(read('{"\\ud800": [2, 1]}')) == ["\\ud800"]


@pytest.mark.parametrize("evaluates_training_set", [False, True])
def test_a_hugging_face_trainers_state(tmp_path, points, evaluates_training_set):
    from transformers import TrainerState

    history, expected = [], LOSS | {"eval_loss": (STEPS, [9, 9, 9])}
    for record in RECORDS:
        place = {"step": record["step"], "epoch": record["step"] / 70}
        history += [place | {"loss": record["loss"]}, place | {"eval_loss": 9}]
        if evaluates_training_set:
            history.append(place | {"train_loss": 4, "train_runtime": 1})
            expected |= {"train_loss": (STEPS, [4, 4, 4]), "train_runtime": (STEPS, [1, 1, 1])}
    history.append(place | {"train_loss": 1.4, "train_runtime": 60, "total_flos": 0})
    state = TrainerState(global_step=100, log_history=history)
    state.save_to_json(tmp_path / "trainer_state.json")
    for source in (tmp_path / "trainer_state.json", history, pd.DataFrame(history)):
        assert points(source) == expected


def test_a_metric_that_training_and_evaluation_both_log_is_two_curves(read):
    history = []
    for record in RECORDS:
        history += [record | {"acc": 1, "lr": 3}]
        history += [{"step": record["step"], "eval_loss": 9, "acc": 2, "lr": 3}]
    constant = {"acc": 1, "lr": 3, "eval_loss": 9, "eval/acc": 2}
    expected = LOSS | {name: (STEPS, [value] * 3) for name, value in constant.items()}
    assert read(json.dumps({"log_history": history})) == expected
    assert read(pd.DataFrame(history).to_csv(), "metrics.csv") == expected


@pytest.mark.parametrize("key", ["{}", "step_{}", "Epoch {}"])
def test_records_keyed_by_step(read, key):
    keyed = {key.format(record["step"]): {"loss": record["loss"]} for record in RECORDS}
    assert read(json.dumps(keyed | {"config": {"lr": 0.1}}, sort_keys=True)) == LOSS
    keyed["final"] = {"loss": 9}
    for data in (keyed, {"loss": {key: record["loss"] for key, record in keyed.items()}}):
        with pytest.warns(InputWarning, match="left out 'final'"):
            assert read(json.dumps(data)) == LOSS


@pytest.mark.parametrize("name", ["best_units", "final_accs"])
def test_a_short_list_of_results_beside_the_history_is_no_curve(read, name):
    history = {"eval_epochs": list(range(0, 200, 10)), "loss": [1] * 20}
    found = read(json.dumps({"history": history, name: [4, 17, 9]}))
    assert found == {"loss": tuple(history.values())}
    with pytest.warns(InputWarning, match="'val_loss' counts rows"):
        assert "val_loss" in read(json.dumps({"history": history, "val_loss": [4, 17, 9]}))


def test_a_summary_is_known_without_its_flos(read):
    history = [*RECORDS, {"step": 100, "train_loss": 1.4, "train_runtime": 60}]
    assert read(json.dumps({"log_history": history})) == LOSS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(RECORDS, indent=1)[:-9], "ends too soon"),
        (str(RECORDS), "line 1, column 3: not valid JSON"),
        (lines(*RECORDS).replace("\n", ",\n"), "one {...} to a line"),
        (json.dumps(RECORDS).encode("utf-16"), "UTF-8"),
        ('{"loss": [2, 1], "loss": [4, 3]}', "'loss' is given twice"),
        ("[" * 100_000, "cannot be read as JSON"),
        ("3", "single value"),
        ('// saved today\n{"0": {"loss": 2}, "9": {"loss": 1}}', "line 1, column 1: not valid"),
        ('{"lr": 0.1}', "no list of numbers"),
        ("\n" + lines(*RECORDS, {"step": 120, "loss": "oops"}), "line 5: cannot read 'oops'"),
        (
            json.dumps({"log": [*RECORDS, {"step": 100.5, "loss": 1}]}),
            "key 'log', record 4: 'step'",
        ),
        (lines(*({"epoch": i // 2, "iter": i % 2, "loss": i} for i in range(4))), "each epoch"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_json_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


def test_records_with_ever_new_keys_are_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_COLUMNS", 5)
    with pytest.raises(InputError, match="of 6 columns"):
        read(lines(*({f"loss_{step}": 1} for step in range(50))))
