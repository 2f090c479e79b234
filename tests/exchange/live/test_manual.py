"""`docs/your-models.md`, followed by a reader who has a two-digit model."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

PAGE = Path(__file__).parents[3] / "docs" / "your-models.md"
THEIRS = {
    "digits=5": "digits=2",
    "22662+22342": "26+23",
    "steps = 3000": "steps = 3",
    "heads=4": "heads=HEADS",
    "blocks.*.attn.out": "stack.*.mix",
    "blocks.*.norm2": "stack.*.mlp",
    "blocks.*.mlp.act": "stack.*.mlp.1",
    "column=2": "column=0",
}


@pytest.mark.usefixtures("few_questions", "no_drawing")
def test_the_snippets_run(adder, twin, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.save(twin(adder).state_dict(), "model.pt")
    project = SimpleNamespace(
        MyModel=lambda: twin(adder),
        complete=lambda model, prompt: str(eval(prompt.removesuffix("="))),
        train_one_step=lambda model: None,
    )
    monkeypatch.setitem(sys.modules, "my_project", project)
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    for ours, theirs in THEIRS.items():
        code = code.replace(ours, theirs)
    exec(code, {"HEADS": adder.config.heads})
    assert capsys.readouterr().out.split()[:2] == ["049", "1.0"]
    assert Path("out/mine-study/report.html").exists()
