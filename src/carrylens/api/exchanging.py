"""Public functions that bring other tools' models in, and hand ours over."""

import os
import warnings
from pathlib import Path
from typing import Any

from carrylens.api.arguments import PathLike, RunLike, open_model
from carrylens.errors import InputWarning
from carrylens.exchange.importing import Told
from carrylens.exchange.layout_check import layout_doubt
from carrylens.exchange.lens import export_model, from_lens, to_lens
from carrylens.exchange.sources import checkpoint_files
from carrylens.exchange.storing import store_files
from carrylens.progress import progress_bar
from carrylens.runs.run import Run
from carrylens.runs.saving import save_model


def import_run(
    source: PathLike | Any,
    *,
    out: PathLike,
    layout: str | None = None,
    heads: int | None = None,
    activation: str | None = None,
    digits: int | None = None,
    zero_token: int = 0,
    progress: bool = True,
) -> Run:
    """Store a model as a run. Warns if its accuracy suggests the wrong layout.

    `source` is a checkpoint, a folder of them, "hf://owner/repo" or a live TransformerLens model.
    """
    told = Told(layout, heads, activation, digits, zero_token)
    if isinstance(source, str | os.PathLike):
        files = checkpoint_files(os.fspath(source))
        name, shown = Path(source).name, progress and len(files) > 1
        with progress_bar("scoring checkpoints", len(files), shown) as update:
            run = store_files(files, told, name, Path(out), lambda done: update(done, ""))
    else:
        run = save_model(from_lens(source, told), "TransformerLens", Path(out))
    if doubt := layout_doubt(run.model()):
        warnings.warn(doubt, InputWarning, stacklevel=2)
    return run


def export(run: RunLike, *, out: PathLike, step: int | None = None) -> Path:
    """Write a .safetensors file under HookedTransformer's names. Returns its config's path."""
    return export_model(open_model(run, step, "cpu"), Path(out))


def to_transformer_lens(run: RunLike, *, step: int | None = None) -> Any:
    """A `HookedTransformer`, or with TransformerLens 4 a `TransformerBridge`, on the CPU."""
    return to_lens(open_model(run, step, "cpu"))
