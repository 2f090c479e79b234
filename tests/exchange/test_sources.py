"""Folders of checkpoints, and a stand-in for Hugging Face."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch

import carrylens
from carrylens import InputError, InputWarning
from carrylens.analysis.measuring import measure
from carrylens.analysis.results import Group, Results
from carrylens.claims import CLAIMS
from carrylens.claims.finding import find
from carrylens.exchange.sources import checkpoint_files

pytestmark = pytest.mark.filterwarnings("ignore::carrylens.errors.InputWarning")


def folder_of(tmp_path, names):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return str(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ["20.pth", "100.pth"],
        ["step_20.ckpt", "step_0.1k.ckpt"],
        ["run7_ckpt_000020.PT", "run7_ckpt_000100.PT", "notes.txt", "._run7_ckpt_000020.PT"],
        ["epoch=1-step=20-loss=0.52.pt", "epoch=5-step=100-loss=0.01.pt"],
        ["ckpt-20/model.safetensors", "ckpt-100/model.safetensors", "ckpt-20/optimizer.pt"],
    ],
)
def test_steps_come_from_names(tmp_path, names):
    found = checkpoint_files(folder_of(tmp_path, names))
    assert list(found.items()) == [(20, tmp_path / names[0]), (100, tmp_path / names[1])]


def test_a_file_without_a_step_is_left_out_with_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="left out.*best"):
        assert list(checkpoint_files(folder_of(tmp_path, ["1.pt", "2.pt", "best.pt"]))) == [1, 2]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["notes.txt"], "holds no"),
        (["best.pt", "last.pt"], "cannot tell"),
        (["s1_10.pt", "s2_20.pt"], "cannot tell"),
        (["a_10.pt", "b_10.pt", "a_20.pt"], "cannot tell"),
        (["run2_10.pt", "run2_final.pt"], "cannot tell"),
        (["seed0.pt", "seed1.pt"], "cannot tell"),
        (["run.json", "1.pt"], "is a run already"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        checkpoint_files(folder_of(tmp_path, names))


@pytest.fixture
def history(adder, tmp_path):
    """Checkpoints in which the adder wakes around step 300."""

    def save(steps):
        (folder := tmp_path / "checkpoints").mkdir()
        for step in steps:
            awake = torch.tensor((step - 300) / 20).sigmoid() / 4
            torch.save(
                adder.weights | {"unembed.W_U": adder.weights["unembed.W_U"] * awake},
                folder / f"step_{step}.pth",
            )
        return folder

    return save


def verdicts(run):
    wanted = {"heldout", "answers", "curves", "changes", "mastery"}
    results = Results("run", None, "complete", dict(measure(run, lambda name: name not in wanted)))
    return {c.id: find(c, [Group("run", 2, None, (results,))]) for c in CLAIMS}


def test_a_folder_is_a_run_with_a_history(history, tmp_path):
    folder = history(range(0, 601, 20))
    run = carrylens.import_run(folder, out=tmp_path / "run")
    assert (run.step, run.checkpoints) == (600, tuple(range(0, 601, 20)))
    changes = carrylens.phases(run).changes.set_index("curve").step
    assert 200 < changes["place 0"] < 300  # the loss falls before the logits are half grown
    found = verdicts(run)
    assert found["digit-phases"].verdict == "refuted"  # they all wake together
    assert "fixed set" in found["grokking"].sentence
    assert carrylens.import_run(folder, out=tmp_path / "run") == run


def test_too_few_checkpoints_refute_nothing(history, tmp_path):
    run = carrylens.import_run(history([0, 200, 600]), out=tmp_path / "run")
    with pytest.warns(InputWarning, match="too few or too far apart"):
        carrylens.phases(run)
    found = verdicts(run)
    assert found["digit-phases"].verdict == "not_tested"
    assert "too few" in found["digit-phases"].sentence


def test_a_history_that_starts_late_dates_nothing(history, tmp_path):
    found = verdicts(carrylens.import_run(history([500, 600]), out=tmp_path / "run"))
    assert "already mastered" in found["units-first"].sentence


def test_one_bad_checkpoint_is_named_and_nothing_is_stored(history, noisy_run, tmp_path):
    folder = history([0, 600])
    torch.save(noisy_run(heads=5).model().weights, folder / "step_5.pth")
    with pytest.raises(InputError, match=r"step_5\.pth and .* different shapes"):
        carrylens.import_run(folder, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.fixture
def hub(adder, tmp_path, monkeypatch):
    """Serves one repository, lab/adder, and lists the files that were fetched."""
    torch.save(adder.weights, tmp_path / "served")
    sidecar = {"layout": "standard", "act_fn": "relu"}
    files = {
        "model.pth": (tmp_path / "served").read_bytes(),
        "model.json": json.dumps(sidecar).encode(),
    }
    files |= {"README.md": b"words", "run.py": b"raise SystemExit"}
    commit, fetched = "0123456789" * 4, []
    listing = {"id": "lab/adder", "sha": commit}
    listing["siblings"] = [{"rfilename": name, "size": len(body)} for name, body in files.items()]

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.removeprefix(f"/lab/adder/resolve/{commit}/")
            listed = self.path.split("?")[0] == "/api/models/lab/adder"
            body = json.dumps(listing).encode() if listed else files.get(name, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.end_headers()
            return name, body

        def do_GET(self):
            name, body = self.do_HEAD()
            fetched.extend({name} & files.keys())
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # The library reads HF_ENDPOINT when it is imported, into these two.
        endpoint, path = (
            f"http://127.0.0.1:{server.server_port}",
            "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", endpoint + path
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield fetched
        server.shutdown()


@pytest.mark.parametrize(
    "address", ["hf://lab/adder", "hf://lab/adder/", "hf://lab/adder/model.pth"]
)
def test_a_repository_imports_with_its_sidecar(hub, address, tmp_path):
    run = carrylens.import_run(address, out=tmp_path / "run")
    assert carrylens.ask(run, "57+68").answer == "125"
    assert sorted(hub) == ["model.json", "model.pth"]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://lab", "not of the form"),
        ("hf://lab/other", "cannot download"),
        ("hf://lab/adder/other.pth", "holds no"),
        ("hf://lab/adder", "the limit is"),
    ],
)
def test_a_bad_address_downloads_nothing(hub, address, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("carrylens.exchange.sources.MAX_DOWNLOAD", 1000)
    with pytest.raises(InputError, match=cause):
        carrylens.import_run(address, out=tmp_path / "run")
    assert not hub
