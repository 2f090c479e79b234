"""Does starting from a trained adder make subtraction quicker to learn? See docs/subtraction.md.

`python findings/subtraction_start.py DIR` trains an adder for each seed. It then trains the recipe
`subtract` three times, on the same questions: from new weights, from that adder, and as a control
from noise that has the mean and spread of each of the adder's weights.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import carrylens
from carrylens.evidence.parts import MOST
from carrylens.evidence.results import ADDS
from carrylens.experiments.order.claims.common import MATTERS
from carrylens.model.scrambling import scrambled
from carrylens.runs.run import MANIFEST
from carrylens.studies.planning.members import plan_training
from lean_study import lean_study

SEEDS = range(1000, 1008)
ADDER = {"steps": 3000, "evaluations": 2, "checkpoints": 1}  # a short `deep`
STRIDE, LAST = 500, 4000  # `subtract` lowers its learning rate only after step 6,000
NEW, FROM_ADDER, FROM_NOISE = "new", "adder", "noise"


def steps_to_subtract(out, seed, start, **settings):
    """When half of the whole answers are first right, or infinity if that is not by step LAST."""
    settings |= {"cooldown": 0, "evaluations": 60, "checkpoints": 1, "threads": 1}
    begun = carrylens.load_run(out).recipe.steps if (out / MANIFEST).exists() else STRIDE
    for steps in range(begun, LAST + 1, STRIDE):
        run = carrylens.train(
            "subtract", out=out, seed=seed, start=start, steps=steps, progress=False, **settings
        )
        answers = run.answers()
        if len(reached := answers.step[answers.accuracy >= ADDS]):
            return float(reached.min())
    return np.inf


def is_quicker(steps, start):
    """By a tenth or more. None if neither run got there in time to tell."""
    if np.isinf(steps[NEW]) and MATTERS * steps[start] > LAST:
        return None
    return bool(MATTERS * steps[start] <= steps[NEW])


def judge(study, steps):
    return study.judge(
        "adder-speeds-subtraction",
        "Starting from a trained adder makes subtraction quicker to learn.",
        steps.apply(is_quicker, axis=1, start=FROM_ADDER),
        at_least=MOST.threshold,
        control=steps.apply(is_quicker, axis=1, start=FROM_NOISE),
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    study, rows = lean_study(folder / "adders", plan_training(["deep"], SEEDS, ADDER)), {}
    for name, seed in zip(study.runs.run, study.runs.seed, strict=True):
        adder = carrylens.load_run(study.path / "runs" / name)
        noise = scrambled(np.random.default_rng(seed), adder.model())
        rows[name] = {
            kind: steps_to_subtract(folder / f"{kind}-{seed}", seed, start)
            for kind, start in {NEW: None, FROM_ADDER: adder, FROM_NOISE: noise}.items()
        }
        print(name, rows[name], flush=True)
    steps = pd.DataFrame(rows).T
    print(f"\nThe adders get {study.runs.accuracy.min():.1%} of whole answers right, or more.")
    print(f"Median steps, by start:\n{steps.median().to_string()}")
    finding = judge(study, steps)
    print(f"{finding.id}: {finding.verdict}. {finding.sentence}")
