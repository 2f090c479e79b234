"""Public functions that bring other tools' models in, and hand ours over."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from carrylens.api.arguments import PathLike, RunLike, open_model
from carrylens.exchange.hub import download, is_hub_address
from carrylens.exchange.importing import ImportFlags
from carrylens.exchange.lens import export_model, live_source, to_lens
from carrylens.exchange.storing import files_source, store
from carrylens.progress import progress_bar
from carrylens.runs.run import Run


def import_run(
    source: PathLike | Any,
    *,
    out: PathLike,
    layout: str | None = None,
    heads: int | None = None,
    activation: str | None = None,
    digits: int | None = None,
    zero_token: int = 0,
    ignore_options: Sequence[str] = (),
    progress: bool = True,
) -> Run:
    """Store a model as a run. Warns if another layout, head count or activation fits it better.

    `source` is a checkpoint, a folder of them, "hf://owner/repo" or a live TransformerLens model.
    An option in its config is honoured or refused, unless `ignore_options` names it.
    """
    if isinstance(ignore_options, str):
        ignore_options = [ignore_options]
    flags = ImportFlags(layout, heads, activation, digits, zero_token, tuple(ignore_options))
    if isinstance(source, str | os.PathLike):
        address = os.fspath(source)
        path = download(address) if is_hub_address(address) else Path(address)
        checkpoints = files_source(path, Path(address).name)
    else:
        checkpoints = live_source(source, flags)
    count = len(checkpoints.names)
    with progress_bar("scoring checkpoints", count, progress and count > 1) as update:
        return store(checkpoints, flags, Path(out), lambda done: update(done, ""))


def export(run: RunLike, *, out: PathLike, step: int | None = None) -> Path:
    """Write a .safetensors file under HookedTransformer's names. Returns its config's path."""
    return export_model(open_model(run, step, "cpu"), Path(out))


def to_transformer_lens(run: RunLike, *, step: int | None = None) -> Any:
    """A `HookedTransformer`, or with TransformerLens 4 a `TransformerBridge`, on the CPU."""
    return to_lens(open_model(run, step, "cpu"))
