"""TensorBoard's event files, as PyTorch's writer makes them."""

import sys

import numpy as np
import pytest
from torch.utils.tensorboard import SummaryWriter

from carrylens.curves.readers import formats, table
from carrylens.support.errors import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")  # a warning that no test asks for is a fault

POINTS = {0: 2.5, 10: 1.25, 20: 0.5}
CURVE = (list(POINTS), list(POINTS.values()))


def write(folder, tags, new_style=False, **options):
    """Log each tag's points, and return the new file."""
    before = set(folder.glob("*"))
    with SummaryWriter(folder, **options) as writer:
        for tag, logged in tags.items():
            for step, value in logged.items():
                writer.add_scalar(tag, value, step, new_style=new_style)
    (file,) = set(folder.glob("*")) - before
    return file


@pytest.mark.parametrize("as_tensors", [False, True])
def test_a_file_and_its_folder(tmp_path, points, as_tensors):
    file = write(tmp_path / "runs" / "a", {"Loss/train": POINTS, "epoch": POINTS}, as_tensors)
    for source in (file, file.parent, tmp_path):
        assert points(source) == {"Loss/train": CURVE}


def test_only_scalars_are_curves(tmp_path, points):
    with SummaryWriter(tmp_path) as writer:
        writer.add_text("note", "1.5")
        writer.add_histogram("weights", np.arange(9))
        writer.add_image("sample", np.zeros((3, 2, 2)))
        writer.add_hparams({"lr": 0.1}, {}, run_name=".")
    with pytest.raises(InputError, match="holds no scalars"):
        points(tmp_path)
    write(tmp_path, {"loss": POINTS})
    assert points(tmp_path) == {"loss": CURVE}


def test_each_folder_is_a_run(tmp_path, points):
    for run in ("a", "b/train", ".trash"):
        write(tmp_path / run, {"loss": POINTS})
    assert points(tmp_path) == {"a - loss": CURVE, "b/train - loss": CURVE}


def test_a_resumed_run_is_read_in_the_order_of_writing(tmp_path, points):
    write(tmp_path, {"loss": {0: 2.5, 10: 9, 15: 9}}).rename(tmp_path / "z.tfevents")
    write(tmp_path, {"loss": {10: 1.25, 20: 0.5}})
    with pytest.warns(InputWarning, match="step 15 back to 10.*its own folder"):
        assert points(tmp_path) == {"loss": CURVE}


def test_a_purge_takes_back_what_is_not_logged_again(tmp_path, points):
    write(tmp_path, {"loss": POINTS | {30: 9}})
    write(tmp_path, {}, purge_step=25)
    with pytest.warns(InputWarning, match="resumes at step 25; left out 1 point"):
        assert points(tmp_path) == {"loss": CURVE}


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-9] + bytes(9)])
def test_a_last_record_that_is_cut_off_or_damaged(tmp_path, points, damage):
    file = write(tmp_path, {"loss": POINTS | {30: 9}})
    file.write_bytes(damage(file.read_bytes()))
    with pytest.warns(InputWarning, match="cut off or damaged"):
        assert points(file) == {"loss": CURVE}


def test_a_logged_nan_warns(tmp_path, points):
    write(tmp_path, {"loss": POINTS | {30: float("nan")}})
    with pytest.warns(InputWarning, match="diverged"):
        assert points(tmp_path) == {"loss": CURVE}


def test_hugging_faces_summary_is_no_curve(tmp_path, points):
    summary = {"train/train_loss": {20: 1.5}, "train/total_flos": {20: 0}}
    write(tmp_path, {"train/loss": POINTS} | summary)
    assert list(points(tmp_path)) == ["train/loss", "train/total_flos"]


def test_the_missing_extra_is_named(tmp_path, points, monkeypatch):
    write(tmp_path, {"loss": POINTS})
    monkeypatch.setitem(sys.modules, "tensorboard.backend.event_processing.event_file_loader", None)
    with pytest.raises(InputError, match=r"pip install '.\[tensorboard\]'"):
        points(tmp_path)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (formats, "MAX_BYTES", "the logs in .* hold 0 MiB"),
        (formats, "MAX_ENTRIES", "over 1 files"),
        (table, "MAX_LISTED", "over 1 curves"),
    ],
)
def test_limits(tmp_path, points, monkeypatch, module, limit, message):
    write(tmp_path / "run", {"a": POINTS, "b": POINTS})
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match=message):
        points(tmp_path)
