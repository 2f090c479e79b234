"""Commands that write a run."""

from pathlib import Path
from typing import Annotated

from typer import Option

import carrylens
from carrylens.cli.options import (
    Curriculum,
    Device,
    Digits,
    Heads,
    Json,
    Layers,
    Rate,
    RunOut,
    Settings,
    StartStep,
    Steps,
    Width,
    settings_from,
)
from carrylens.cli.output import print_run
from carrylens.support.errors import InputError


def train(
    out: RunOut,
    preset: Annotated[
        str | None,
        Option(
            help="quick (default), nanda, quirke, grokking, fifteen, deep, flawless, long, "
            "subtract, mixed, paper-order or sum9-first."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(help="Picks the starting weights and the questions. Default: 0.")
    ] = None,
    start: Annotated[
        Path | None,
        Option(metavar="RUN", help="Fork this run: go on from it, with its seed and settings."),
    ] = None,
    start_step: StartStep = None,
    steps: Steps = None,
    digits: Digits = None,
    layers: Layers = None,
    heads: Heads = None,
    d_model: Width = None,
    lr: Rate = None,
    curriculum: Curriculum = None,
    assignments: Settings = None,
    device: Device = "cpu",
    threads: Annotated[int | None, Option(help="Default: 1 for small models, else all.")] = None,
    rebuild: Annotated[
        Path | None,
        Option(metavar="DIR/results/NAME", help="Train this run of a sweep or study again."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train one model. Run again to resume, or with more steps to train it further."""
    shape = {"digits": digits, "layers": layers, "heads": heads, "d_model": d_model}
    schedule = {"steps": steps, "start_step": start_step, "lr": lr, "curriculum": curriculum}
    settings = settings_from(assignments, **shape, **schedule)
    # Only if they are stated, since a fork inherits them otherwise.
    if preset is not None:
        settings["preset"] = preset
    if seed is not None:
        settings["seed"] = seed
    run = carrylens.train(
        out=out, start=start, device=device, threads=threads, rebuild=rebuild, **settings
    )
    print_run(run, as_json)
    if run.recipe and run.recipe.repairs and not as_json:
        _print_proof(run)


def handbuilt(
    out: RunOut,
    variant: Annotated[
        str, Option(help="plain; shuffled, among decoys; no-usesum9; or sum9-neurons.")
    ] = "plain",
    digits: Annotated[int, Option(help="Digits in each number, 1 to 12.")] = 5,
    seed: Annotated[int, Option(help="Picks the shuffle.")] = 0,
    as_json: Json = False,
) -> None:
    """Store the adder that is written down from the five tasks, so its circuit is known."""
    print_run(carrylens.handbuilt(variant, out=out, digits=digits, seed=seed), as_json)


def _print_proof(run: "carrylens.Run") -> None:
    try:
        proof = carrylens.certify(run, progress=False)  # already stored by the last round
    except InputError as error:  # the run itself is finished and sound
        print(f"Not proved after {run.step:,} steps: {error}")
        return
    verdict = f"{'Flawless' if proof.flawless else 'Not flawless'} after {run.step:,} steps"
    print(f"{verdict}: {proof.correct_min:,} of {proof.questions:,} are proved right")
