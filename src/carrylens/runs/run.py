"""A run on disk. `docs/formats.md` describes its files.

`run.json` is written last and names the step reached. Whatever other files hold beyond that step
is the remains of a kill, and is ignored.
"""

import hashlib
import os
import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from carrylens.errors import InputError
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model
from carrylens.runs.files import (
    read_json,
    read_table,
    write_json,
)
from carrylens.runs.recipe import Recipe, make_recipe
from carrylens.runs.tensors import read_tensors

RUN_FORMAT = 1
MANIFEST = "run.json"
TRAINING, COMPLETE, DIVERGED = "training", "complete", "diverged"
_FINGERPRINTED = (
    "layers heads d_model d_head d_mlp vocabulary outputs context activation layer_norm "
    "attention_bias output_bias"
)


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("carrylens", "torch", "numpy")}
    return packages | {"python": platform.python_version()}


@dataclass(frozen=True)
class Run:
    """A trained, imported or hand-built model, with whatever history it has."""

    path: Path
    config: ModelConfig = field(repr=False)
    origin: str  # the preset it was trained from, or the file it was imported from
    status: str = COMPLETE
    step: int = 0  # optimiser steps taken
    checkpoints: tuple[int, ...] = field(default=(0,), repr=False)
    recipe: Recipe | None = field(default=None, repr=False)  # None unless trained here
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=_versions, repr=False)

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def has_history(self) -> bool:
        """Whether it was trained here, or imported with several checkpoints."""
        return self.recipe is not None or len(self.checkpoints) > 1

    def model(self, step: int | None = None) -> Model:
        """The model at a checkpoint; by default the last."""
        if not self.checkpoints:
            raise InputError(f"{self.path} has no checkpoint yet; repeat the command that made it")
        if step is not None and step not in self.checkpoints:
            raise InputError(f"no checkpoint at step {step}; there are {list(self.checkpoints)}")
        path = self.checkpoint_path(self.checkpoints[-1] if step is None else step)
        weights = read_tensors(path)
        shapes = weight_shapes(self.config)
        if {name: tuple(w.shape) for name, w in weights.items()} != shapes:
            raise InputError(f"the weights in {path} do not fit the shape in {MANIFEST}")
        return Model(self.config, {name: weights[name] for name in shapes})

    def checkpoint_path(self, step: int) -> Path:
        return self.path / "checkpoints" / f"{step:07}.safetensors"

    def losses(self) -> pd.DataFrame:
        """Training loss at every step: `step`, `place_0`, `place_1`, ...

        For an imported history, the loss on held-out questions at every checkpoint.
        """
        table = self._history("train")
        table = table[table.step < self.step] if self.recipe else table
        expected = self.step if self.recipe else len(self.checkpoints)
        if len(table) != expected or table.isna().any(axis=None):
            raise InputError(f"{self.path / 'train.csv'} is truncated: it lacks some steps")
        return table

    def logged_losses(self) -> pd.DataFrame:
        """`step` and `loss` as an imported model's own tool logged them; no rows if it did not."""
        path = self.path / "logged.csv"
        return read_table(path) if path.exists() else pd.DataFrame(columns=["step", "loss"])

    def heldout(self) -> pd.DataFrame:
        """Teacher-forced loss and accuracy on held-out questions, by step, place and task."""
        return self._evaluations("heldout")

    def answers(self) -> pd.DataFrame:
        """Loss and whole-answer accuracy by step, on training and on test questions."""
        return self._evaluations("answers")

    def _evaluations(self, name: str) -> pd.DataFrame:
        table = self._history(name)
        table = table[table.step <= self.step]
        # Every evaluation has the same rows, and a complete run ends with one.
        rows = table.step.value_counts()
        if rows.nunique() != 1 or (self.status == COMPLETE and self.step not in rows):
            raise InputError(f"{self.path / name}.csv is truncated: it lacks some evaluations")
        return table

    def _history(self, name: str) -> pd.DataFrame:
        if not self.has_history:
            raise InputError(f"{self.path} is a bare model, with no training history")
        if not self.checkpoints:
            raise InputError(f"{self.path} has recorded nothing yet; resume its training")
        table = read_table(self.path / f"{name}.csv")
        if "step" not in table:
            raise InputError(f"{self.path / name}.csv is damaged: it has no step column")
        return table


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a folder written by `train`, `import_run` or `handbuilt`, or a study's `runs/NAME`."""
    path = Path(path)
    if not (path / MANIFEST).is_file():
        if not path.exists():
            raise InputError(f"{path} does not exist")
        hint = "import it first" if path.is_file() else f"it has no {MANIFEST}"
        if (path / "runs").is_dir():
            hint = f"a study keeps its runs in {path / 'runs'}"
        raise InputError(f"{path} is not a run: {hint}")
    stored = read_json(path / MANIFEST, RUN_FORMAT)
    try:
        layout = Layout(tuple(stored["config"]["layout"].split()))
        return Run(
            path=path,
            config=ModelConfig(**stored["config"] | {"layout": layout}),
            recipe=stored["recipe"] and make_recipe(stored["recipe"]),
            checkpoints=tuple(stored["checkpoints"]),
            **{key: stored[key] for key in ("origin", "status", "step", "seed", "versions")},
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path / MANIFEST} is damaged: {error!r}") from error


def fingerprint(model: Model) -> str:
    """Stored with studies and certificates, so it must never change for the same model."""
    shape = [f"{name}={getattr(model.config, name)!r}" for name in _FINGERPRINTED.split()]
    layout = f"layout=Layout(slots={model.config.layout.slots!r})"
    digest = hashlib.sha256(f"ModelConfig({', '.join([layout, *shape])})".encode())
    for weight in model.weights.values():
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def save_manifest(run: Run) -> None:
    stored = asdict(run)
    del stored["path"]
    stored["config"]["layout"] = str(run.config.layout)
    write_json(run.path / MANIFEST, {"format": RUN_FORMAT} | stored)
