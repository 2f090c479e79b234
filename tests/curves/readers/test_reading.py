import re
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from carrylens.curves.readers import formats, reading, table
from carrylens.curves.readers.reading import read_curves
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

LOSS = {"loss": ([0, 10, 20], [2.5, 1.25, 0.5])}
BY_ROW = ([0, 1, 2], [2.5, 1.25, 0.5])


@pytest.fixture
def read(tmp_path, points):
    def read(content, name="run.csv"):
        path = tmp_path / name
        if name.endswith(".npy"):
            np.save(path, content)
        elif name.endswith(".npz") and isinstance(content, dict):
            np.savez_compressed(path, **content)
        elif name.endswith(".pth"):
            torch.save(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return points(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "step,loss\n0,2.5\n10,1.25\n20,0.5",
        "loss\tSTEP\n2.5\t0\n1.25\t10\n0.5\t20\n",
        "step\tloss\n0\t2,5\n10\t1,25\n20\t0,5\n",
        "step;loss\n0;2,5\n10;1,25\n20;5,0E-1\n",
        'step,loss\n0,"2,5"\n10,"1,25"\n20,"0,5"\n',
        "\ufeffstep,loss\r\n0,2.5\r\n10,1.25\r\n20,0.5\r\n",
        "My run, seed 1\n\nstep,loss\n0,2.5\n10,1.25\n20,0.5\n",
        "lr,0.001\nstep,loss\n\n0,2.5\n,\n10,1.25\n  \n20,0.5\n\n",
        "sep=;\nstep;loss\n0;2.5\n10;1.25\n20;0.5\n",
        " step , loss \n 0 , 2.5 \n 10 , 1.25\xa0\n 20 , 0.5 \n",
        "step,\tloss\n0,\t2.5\n10,\t1.25\n20,\t0.5\n",
        "step,loss,\n0,2.5,\n10,1.25,\n20,0.5,\n",
        "step,loss\n0,2.5,\n10,1.25,\n20,0.5,\n",
        "# step,loss\n0.0e+00,2.5\n1.0e+01,1.25\n2.0e+01,0.5\n",
        "step,loss\n20,0.5\n10,1.25\n0,2.5\n",
        "step,loss\n0,2.5\n5,\n10,1.25\n10,1.25\n15,N/A\n20,0.5\n",
        ",step,loss\n0,0,2.5\n1,10,1.25\n2,20,0.5\n",
        ",loss\n0,2.5\n10,1.25\n20,0.5\n",
        "Epoch,loss\n0,2.5\n10,1.25\n20,0.5\n",
        "Global Step,run,loss\n0,a,2.5\n10,a,1.25\n20,a,0.5\n",
        "_step,loss,_runtime,_timestamp\n0,2.5,1,1.7e9\n10,1.25,2,1.8e9\n20,0.5,3,1.9e9\n",
        "_step,trainer/global_step,loss\n0,0,2.5\n1,10,1.25\n2,20,0.5\n",
        "step loss\n0 2.5\n10 1.25\n20 0.5\n",
        "My first run\n\n step   loss \n    0  2.50\n    5    NA\n\n   10  1.25\n   20  0.50\n",
        "# step loss\n0.0e+00 2.5e+00\n1.0e+01 1.25e+00\n2.0e+01 5.0e-01\n",
        "step loss\r\n0 2,5\r\n10 1,25\r\n20 0,5\r\n",
        "step  loss\n----  ----\n   0  2.50\n  10  1.25\n  20  0.50\n",
        ",step,loss\n0,0,2.5\n1,10,1.25\n,step,loss\n0,20,0.5\n",
        "Global Step  loss\n0  2.5\n10  1.25\n20  0.5\n",
        pd.DataFrame({"step": [0, 10, 20], "loss": [2.5, 1.25, 0.5]}).to_string(),
        "step,run,loss\n0,1 of 2 or 3,2.5\n10,1 of 2 or 3,1.25\n20,1 of 2 or 3,0.5\n",
    ],
)
def test_the_way_a_table_is_saved_does_not_change_its_curve(read, text):
    assert read(text) == LOSS


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Val Loss\n2.5\n1.25\n0.5\n", "Val Loss"),
        ("2.5\n1.25\n0.5\n", "value"),
        ("token 0\n2.5\n1.25\n0.5\n", "token 0"),
        (",0\n0,2.5\n1,1.25\n2,0.5\n", "0"),
        ("step,metric\n0,2.5\n1,1.25\n2,0.5\n", "metric"),
        ("x,x__MIN,x__MAX,Step\n2.5,0,3,0\n1.25,0,3,1\n0.5,0,3,2\n", "x"),
        ("step,0.001\n0,2.5\n1,1.25\n2,0.5\n", "0.001"),
        ("step,loss/epoch\n0,2.5\n1,1.25\n2,0.5\n", "loss/epoch"),
    ],
)
def test_names(read, text, name):
    assert read(text) == {name: BY_ROW}


def test_counting_rows_warns_where_it_may_mislead(read):
    with pytest.warns(InputWarning, match="not counting blank rows"):
        assert read("loss\n2.5\n\n1.25\n0.5\n") == {"loss": BY_ROW}
    with pytest.warns(InputWarning, match="If 'tokens' holds the steps"):
        assert read("tokens,loss\n8,2.5\n16,1.25\n24,0.5\n")["loss"] == BY_ROW
    with pytest.warns(InputWarning, match="no curve has its length"):
        assert read({"steps": [0, 10], "loss": BY_ROW[1]}, "run.pth") == {"loss": BY_ROW}


def test_tensorboard_resume_keeps_the_later_branch(read):
    text = "Wall time,Step,Value\n1.5,0,9\n2.5,7,8\n3.5,20,7\n4.5,31,6\n5.5,15,5\n6.5,26,4\n"
    with pytest.warns(InputWarning, match="step 31 back to 15.*left out 2 points"):
        assert read(text) == {"Value": ([0, 7, 15, 26], [9, 8, 5, 4])}


def test_wandb_chart_of_two_runs_is_two_curves(read):
    names = [f'"{run} - loss{end}"' for run in "ab" for end in ("", "__MIN", "__MAX")]
    text = f'"tokens",{",".join(names)}\n"0","3","2","4","","",""\n"5","2","1","3","7","6","8"\n'
    assert read(text) == {"a - loss": ([0, 5], [3, 2]), "b - loss": ([5], [7])}


def test_a_wandb_row_without_the_trainers_step_keeps_the_axis(read):
    head = "_step,trainer/global_step,loss\n"
    assert read(head + "0,0,2.5\n1,10,1.25\n2,,\n3,20,0.5\n") == LOSS
    with pytest.warns(InputWarning, match="no step in 1 of its 3 rows"):
        assert read(head + "0,0,2.5\n1,,1.25\n2,20,0.5\n") == LOSS
    with pytest.warns(InputWarning, match="no step in 1 of its 4 rows"):
        assert read(head + "0,0,2.5\n1,10,1.25\n2,20,0.5\n3,,9\n") == LOSS
    with pytest.warns(InputWarning, match="steps are those of '_step'"):
        assert read(head + "0,,2.5\n10,,1.25\n20,7,0.5\n") == LOSS


def test_columns_are_picked_before_they_are_checked_or_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CURVES", 1)
    path = tmp_path / "run.csv"
    path.write_text("step,a - loss[0],diverged,norm 1,norm 2\n0,2,nan,1,1\n1,1,1,1,1\n")
    assert [curve.name for curve in read_curves(path, ["LOSS[0]"])] == ["a - loss[0]"]
    with pytest.raises(InputError, match=r"2 curves to search.*--column"):
        read_curves(path)
    with pytest.raises(InputError, match=r"no curve matches 'acc'.*norm 2"):
        read_curves(path, ["norm ?", "acc"])


@pytest.mark.parametrize("slip", ["CAF\xc9", "cafe\u0301", "caf\xe9."])
def test_run_labels_that_look_alike_warn(read, slip):
    with pytest.warns(InputWarning, match="taken for two runs"):
        assert len(read(f"run,step,loss\n{slip},0,3\ncaf\xe9,1,2\ncaf\xe9,2,1\n")) == 2


def test_lightning_blanks_are_missing(read):
    text = "val,epoch,step,train\n,0,49,2\n3,0,49,\n,1,99,0\n1,1,99,\n,2,149,1\n"
    assert read(text) == {"val": ([49, 99], [3, 1]), "train": ([49, 99, 149], [2, 0, 1])}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("step,model,loss\n0,a,4\n0,b,3\n1,a,2\n1,b,1\n", ["a - loss", "b - loss"]),
        ("step,model,loss\n0,a,4\n1,a,2\n0,b,3\n1,b,1\n", ["a - loss", "b - loss"]),
        ("model,loss\na,4\nb,3\na,2\nb,1\n", ["a - loss", "b - loss"]),
        ("Seed,step,loss\n1,0,4\n2,0,3\n1,1,2\n2,1,1\n", ["Seed 1 - loss", "Seed 2 - loss"]),
    ],
)
def test_a_long_table_is_split_into_runs(read, text, names):
    assert read(text) == {names[0]: ([0, 1], [4, 2]), names[1]: ([0, 1], [3, 1])}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,2.5\n10,1.25\n20,0.5\n", "taken as the step"),
        ("0 2.5\n10 1.25\n20 0.5\n", "taken as the step"),
        ("step,loss\n0,2.5\n10,1.25\n20,0.5\n0,9\n", "back to step 0 too briefly"),
        ("step,loss,note\n0,2.5,up\n10,1.25,up\n20,0.5,down\n", "left out 'note'"),
        ("step,loss\n0,2.5\n10,1.25\n20,0.5\n30,NaN\n40,inf\n", "2 of 5 steps, first at step 30"),
        ("step,loss,note\n0,2.5,a;b\n10,1.25,c;d\n20,0.5,e;f\n", "left out 'note'"),
        ("step;loss\n0;2,5\n10;1,25\n20;0,5\n30;nan\n", "diverged"),
        ("step,loss\n0,2.5\n10,nan\n10,1.25\n20,0.5\n", "later branch"),
    ],
)
def test_doubtful_tables_warn(read, text, message):
    with pytest.warns(InputWarning, match=message):
        assert list(read(text).values()) == [LOSS["loss"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff", "no rows"),
        ("step,loss\n", "no rows"),
        ("step,epoch\n0,0\n1,0\n", "no curve"),
        ("step,loss\n0,2.5\n".encode("utf-16"), "UTF-8"),
        ("step,loss\n0,2.5\n".encode("utf-16-le"), "UTF-8"),
        ("title\nstep,loss\n0,3\n\n1,oops\n2,1\n3,1\n", "line 5: cannot read 'oops'"),
        ("step,loss\n0,oops\n1,2\n2,1\n", "line 2: cannot read 'oops'"),
        ('step,loss\n500,0.5\n"1,000",0.4\n"1,500",0.3\n', "line 3: cannot read '1,000'"),
        ("step;loss\n500;0,5\n1.000;0,4\n", "line 3: cannot read '1.000'"),
        ("step,loss\n1.000,0.5\n1.500,0.4\n", "line 3: 'step' needs a whole number"),
        ("step,loss\n0,3\n,2\n", "line 3: 'step' needs a whole number, not a blank"),
        ("step,loss\n0,2,5\n1,1,25\n", "line 2: a value has no name"),
        ("loss\n2,5\n1,25\n0,5\n", "line 2: a value has no name"),
        ("2,5\n1,25\n0,5\n", "one number or two"),
        ("step,loss,loss\n0,1,2\n", "two columns are named 'loss'"),
        ("step loss acc\n0 2.5 0.1\n1     0.2\n2 0.5 0.3\n", "line 3 has fewer than 3 cells"),
        ("step,loss\n" + "0,1\n" * 300 + "1,0.\0\0\0\n", "zero bytes"),
        ("Starting the run now\nit 0 score 2.5\nit 1 score 1.5\n", "no rows of plain numbers"),
        ("step val loss\n0 2.5\n1 1.25\n", "keep spaces out of names"),
        ("step,loss\n" + "0,1\n" * 300 + "1,2,3\n", "line 302"),
        ("epoch,step,loss\n0,0,4\n0,1,3\n1,0,2\n1,1,1\n", "restarts each epoch"),
        ("step,lr,loss\n" + "".join(f"{i // 2},{i % 2},{i}\n" for i in range(20)), "named 'run'"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_tables_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


def table_of(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("parts", [("embed", "head"), (0, 1)])
def test_a_label_may_be_blank_where_it_does_not_apply(read, parts):
    rows = [("step", "metric", "layer", "value")]
    for step, loss in zip(*LOSS["loss"], strict=True):
        rows += [(step, "loss", "", loss), (step, "norm", parts[0], 3), (step, "norm", parts[1], 5)]
    first, second = parts if parts[0] else ("layer 0", "layer 1")
    assert read(table_of(*rows)) == {
        "loss - value": LOSS["loss"],
        f"{first} - norm - value": ([0, 10, 20], [3, 3, 3]),
        f"{second} - norm - value": ([0, 10, 20], [5, 5, 5]),
    }


def test_notes_in_a_resumed_run_are_no_labels(read):
    steps = [*range(10), *range(4, 12)]
    rows = [(step, row, "saved" if row in (10, 11) else "") for row, step in enumerate(steps)]
    with pytest.warns(InputWarning) as warned:
        found = read(table_of(("step", "loss", "note"), *rows))
    assert found == {"loss": (list(range(12)), [0, 1, 2, 3, *range(10, 18)])}
    assert "left out 'note'" in str(warned[0].message)


RUN = list(range(0, 1000, 10))


@pytest.mark.parametrize(
    ("before", "strays", "after"),
    [
        (RUN, [0], []),
        (RUN, [0, 0], []),
        (RUN, [700], []),
        (RUN, [0, 10, 20], []),
        (RUN, [0], [1000]),
    ],
    ids=["a test", "two tests", "the best checkpoint", "a false start", "a check on resuming"],
)
def test_a_few_rows_that_go_far_back_do_not_replace_the_run(read, before, strays, after):
    rows = [(s, 1) for s in before] + [(s, 5 + n) for n, s in enumerate(strays)]
    rows += [(step, 1) for step in after]
    with pytest.warns(InputWarning, match=f"too briefly.*left out {len(strays)} of"):
        found = read(table_of(("step", "loss"), *rows))
    assert found == {"loss": (before + after, [1] * len(before + after))}


def test_a_run_that_starts_again_replaces_the_first(read):
    rows = [(step, 1) for step in RUN] + [(step, 2) for step in RUN[:20]]
    with pytest.warns(InputWarning, match="kept the later branch and left out 100 points"):
        assert read(table_of(("step", "loss"), *rows)) == {"loss": (RUN[:20], [2] * 20)}


@pytest.mark.parametrize("separator", [",", " "])
def test_a_last_line_that_is_cut_anywhere_gives_no_wrong_value(read, separator):
    lines = ["step loss acc", *(f"{step} 1.25e-05 0.975" for step in range(100, 110))]
    text = "\n".join(lines).replace(" ", separator)
    assert len(read(text)["acc"][0]) == 10
    for lost in range(1, len(lines[-1])):
        with warnings.catch_warnings(record=True, action="always") as warned:
            found = read(text[:-lost])
        assert set(found["loss"][1]) == {1.25e-05}
        assert found["acc"][1] == [0.975] * 9
        assert warned or text[:-lost].endswith(",")


def test_a_short_last_number_is_whole_if_its_line_ends(read):
    assert read("loss\n" + "0.975\n" * 9 + "1\n")["loss"][1][-1] == 1


def test_rare_evaluations_at_steps_of_their_own_are_a_curve_of_their_own(read):
    rows = [f"{step},{'val' if step == 5 else 'train'},{step}" for step in range(8)]
    found = read("\n".join(["step,mode,loss", *rows]))
    assert found["val - loss"] == ([5], [5])
    assert found["train - loss"][0] == [0, 1, 2, 3, 4, 6, 7]


def test_only_a_searched_curve_warns_of_a_resume(read):
    with pytest.warns(InputWarning) as warned:
        found = read("step,loss,lr\n0,3,3\n9,2,2\n5,1,1\n6,1,1\n")
    assert ["'loss'" in str(warning.message) for warning in warned] == [True]
    assert found["lr"] == found["loss"] == ([0, 5, 6], [3, 1, 1])


@pytest.mark.parametrize(
    "line",
    [
        "step {0}: train loss {1}, val loss 2.1",
        "2025-01-01 12:00:00,123 INFO iter={0} loss={1}",
        "step:\t{0}\tloss:\t{1}",
        "{{'loss': {1}, 'epoch': {0}}}",
        "step {0} loss {1}",
        "Epoch {0} cost {1}",
    ],
)
@pytest.mark.parametrize("name", ["run.log", "run.txt", "slurm-1.out"])
def test_a_free_text_log_is_refused_with_what_to_do(read, line, name):
    text = "\n".join(line.format(*point) for point in zip(*LOSS["loss"], strict=True))
    with pytest.raises(InputError, match=r"free-text log(.|\n)*json.dumps"):
        read(text, name)


def test_the_advice_for_a_free_text_log_works(read, points):
    log_text = "step 0: loss 2.5, lr 1\nstep 10: loss 1.25, lr 1\nstep 20: loss 5e-1, lr 1\n"
    with pytest.raises(InputError) as refused:
        read(log_text, "run.log")
    *_, find, search = str(refused.value).splitlines()
    names = {"re": re, "pd": pd, "log_text": log_text, "carrylens": SimpleNamespace(phases=points)}
    exec(find.strip(), names)
    assert eval(search.strip(), names) == LOSS


def test_a_table_may_be_called_a_log_and_mention_losses(read):
    assert read("step,loss\n0,2.5\n10,1.25\n20,0.5", "training.log") == LOSS
    assert read("step,run,loss\n0,loss=1,2.5\n10,loss=1,1.25\n20,loss=1,0.5", "run.txt") == LOSS


def test_limits(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 300)
    monkeypatch.setattr(reading, "MAX_CURVES", 2)
    assert len(read("loss\n" + "0.5\n" * 300)["loss"][0]) == 300
    with pytest.raises(InputError, match="301 rows"):
        read("loss\n" + "0.5\n" * 301)
    with pytest.raises(InputError, match="301 rows"):
        read(np.ones(301), "run.npy")
    with pytest.raises(InputError, match="3 curves"):
        read("run,loss\na,1\nb,1\nc,1\n")


@pytest.mark.parametrize("name", ["run.npy", "run.pth"])
def test_arrays(read, name):
    assert read(np.array(BY_ROW[1], dtype=np.float32), name) == {"value": BY_ROW}
    both = read(np.array([BY_ROW[1], [3, 2, 1]]).T, name)
    assert both == {"curve 0": BY_ROW, "curve 1": ([0, 1, 2], [3, 2, 1])}
    with pytest.warns(InputWarning, match="first at step 1"):
        assert read(np.array([2, np.nan, 1]), name) == {"value": ([0, 2], [2, 1])}


def test_several_arrays_in_one_file(read, monkeypatch):
    saved = {"step": LOSS["loss"][0], "loss": LOSS["loss"][1], "lr": 0.1, "name": "base"}
    assert read(saved, "run.npz") == LOSS
    assert read({"arr_0": BY_ROW[1]}, "run.npz") == {"value": BY_ROW}
    with pytest.warns(InputWarning, match="left out 'config'"):
        assert read(saved | {"config": {"needs": "pickle"}}, "run.npz") == LOSS
    monkeypatch.setattr(formats, "MAX_BYTES", 2000)
    with pytest.raises(InputError, match="unpacks to"):
        read({"loss": np.ones(1000)}, "run.npz")


def test_torch_lists_and_tensors(read):
    attached = [torch.tensor(value, requires_grad=True) for value in BY_ROW[1]]
    for saved in (BY_ROW[1], attached, torch.tensor(BY_ROW[1], dtype=torch.bfloat16)):
        assert read(saved, "run.pth") == {"value": BY_ROW}


def test_checkpoint_with_curves(read):
    saved = {
        "model": torch.nn.Linear(2, 2).state_dict(),
        "rng": torch.get_rng_state(),
        "epoch": 3,
        "steps": LOSS["loss"][0],
        "loss": torch.tensor(LOSS["loss"][1]),
    }
    assert read(saved, "run.pth") == LOSS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (np.array([{}]), "run.npy", "not an array of numbers"),
        (np.ones((2, 2, 2)), "run.npy", "shape [2, 2, 2]"),
        (np.ones((2, 50)), "run.npy", "transpose"),
        ({"ln.weight": torch.ones(4)}, "run.pth", "weights, not curves"),
        ({"model": {"bias": torch.ones(4)}}, "run.pth", "no list of numbers"),
        (["a", "b"], "run.pth", "not numbers"),
        ("step,loss", "run.npz", "not from np.savez"),
        ("{}", "run.yaml", ".csv"),
    ],
)
def test_other_files_name_the_cause(read, content, name, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content, name)


def test_public_runs(public_data):
    text = read_curves(public_data / "per_token_loss.csv")
    array = read_curves(public_data / "5_digit_addition_infinite_per_token.pth")
    assert [curve.name for curve in text] == [f"tok{digit}" for digit in range(6)]
    for ours, theirs in zip(text, array, strict=True):
        assert ours.steps.tolist() == theirs.steps.tolist() == list(range(3000))
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-5)
    for name, lengths in {
        "infinite": {"train_losses": 6000},
        "finite": {"train_losses": 18053, "test_losses": 18053},
    }.items():
        found = read_curves(public_data / f"5_digit_addition_{name}.pth")
        assert {curve.name: len(curve.values) for curve in found} == lengths


def test_a_bad_first_row_is_not_taken_for_the_header_of_a_file_from_pandas(tmp_path):
    rows = "".join(f"{row},{10 * row + 10},0.5,0.25\n" for row in range(1, 9))
    (tmp_path / "log.csv").write_text(f",step,loss,acc\n0,10,#DIV/0!,0.125\n{rows}")
    with pytest.raises(InputError, match="line 2: cannot read '#DIV/0!'"):
        read_curves(tmp_path / "log.csv")
