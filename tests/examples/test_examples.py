import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_patch_a_head_finds_the_planted_head(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["patch_a_head.py"])
    runpy.run_path(str(EXAMPLES / "patch_a_head.py"))
    out = capsys.readouterr().out
    assert out.count("in 100% of pairs") == 1
    assert "head 2: the digit follows the donor in 100%" in out
    assert "intact: 067166" in out
    assert "without head 2: 066166" in out
