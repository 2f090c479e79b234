import tomllib
from pathlib import Path
from unittest import mock

import pytest
import torch

from carrylens.support.errors import InputError
from carrylens.support.torch_files import SAFE_TORCH, load_torch


@pytest.fixture
def saved(tmp_path):
    torch.save({"steps": 3}, tmp_path / "saved.pth")
    return tmp_path / "saved.pth"


@pytest.mark.parametrize("version", ["2.6.0", "2.9.1+cu128", "2.10.0a0+git1234"])
def test_an_unsafe_pytorch_unpickles_nothing(saved, monkeypatch, version):
    monkeypatch.setattr("torch.__version__", version)
    with mock.patch("torch.load") as load, pytest.raises(InputError, match=r"torch>=2\.10"):
        load_torch(saved)
    load.assert_not_called()


@pytest.mark.parametrize("version", ["2.10.0", "2.10.0+cpu", "3.0.0"])
def test_a_safe_pytorch_opens_the_file(saved, monkeypatch, version):
    monkeypatch.setattr("torch.__version__", version)
    assert load_torch(saved) == {"steps": 3}


def test_the_package_asks_for_the_oldest_safe_pytorch():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    assert f"torch>={SAFE_TORCH}" in tomllib.loads(text)["project"]["dependencies"]
