"""Take every second route on a full study: `python findings/check.py out/full`.

Writes `second_routes.csv` there. With CARRYLENS_PUBLIC_DATA set, Neel Nanda's runs are checked too.
"""

import os
import sys
import tempfile
from pathlib import Path

import loky
import pandas as pd
import torch
from rich.progress import track

import carrylens
import history_routes as history
import model_routes as model

OF_A_MODEL = (
    model.neuron_counts,
    model.searched_zeroing,
    model.every_head_group,
    model.errors_by_sum,
)
OF_CHECKPOINTS = (history.first_influence, history.readable_and_used)


def figures(path):
    """Of one run, by its recipe."""
    torch.set_num_threads(1)
    run, found = carrylens.load_run(path), {}
    main = run.origin in ("quick", "nanda")
    routes = []
    if main or run.recipe is None:
        routes += OF_A_MODEL
    if main:
        routes += OF_CHECKPOINTS
    for route in routes:
        found |= route(run)
    if main or run.origin == "fifteen":
        found |= history.raw_order(run.losses().set_index("step"))
    elif run.origin == "grokking":
        losses = run.answers().pivot(index="step", columns="split", values="loss")
        found |= history.loss_delay(losses.train, losses.test)
    elif run.recipe:
        plain = carrylens.load_run(path.with_name(f"quick-{run.seed}"))
        found |= history.time_to_accuracy(run, plain)
    return found


def public_curves(folder):
    tokens = pd.read_csv(folder / "per_token_loss.csv").filter(like="tok")
    finite = torch.load(folder / "5_digit_addition_finite.pth", weights_only=True)
    train, test = (pd.Series(finite[f"{split}_losses"]) for split in ("train", "test"))
    return history.raw_order(tokens.iloc[:, ::-1]) | history.loss_delay(train, test)


def main(study, scratch):
    runs = [
        (row.recipe, study / "runs" / row.run)
        for row in pd.read_csv(study / "results.csv").itertuples()
    ]
    runs.append(("hand-built", carrylens.handbuilt(out=scratch / "hand-built").path))
    results = []
    if public := os.environ.get("CARRYLENS_PUBLIC_DATA"):
        weights = Path(public) / "5_digit_addition_infinite.pth"
        runs.append(("public", carrylens.import_run(weights, out=scratch / "public").path))
        results.append(("public", "public", public_curves(Path(public))))
    found = loky.get_reusable_executor().map(figures, [path for _, path in runs])
    for (recipe, path), values in track(zip(runs, found, strict=True), "checking", len(runs)):
        results.append((recipe, path.name, values))
    rows = [(*names, *figure) for *names, values in results for figure in values.items()]
    table = pd.DataFrame(rows, columns=["recipe", "run", "figure", "value"])
    table.to_csv(study / "second_routes.csv", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
