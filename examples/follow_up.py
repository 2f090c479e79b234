"""Judge five claims of Quirke and Barez, "Understanding Addition in Transformers" (ICLR 2024).

    carrylens study --preset quirke --seeds 5 --out out/quirke
    python examples/follow_up.py out/quirke

Each claim is a flat statement, so its bar is 90%. Each is also tried on untrained models, which
must fail, and on a hand-built adder in which it is true, which must pass.
"""

import sys
import tempfile

import numpy as np
import torch

import carrylens
from carrylens import Intervention, Questions

DIGITS = 5
QUESTIONS = carrylens.sample(1000)
COLUMNS = ["the digit's own column", "the next lower column", "the column below that"]


def said(model, questions, interventions=()):
    return carrylens.logits(model, questions, interventions).argmax(-1)


def columns_read(model):
    """`[place, head]`: the column of the question that each head attends to most."""
    attention = carrylens.activations(model, QUESTIONS, "pattern").mean(0)  # [place, head, token]
    slots = model.config.layout.slots
    by_column = [
        attention[..., slots.index(f"a{column}")] + attention[..., slots.index(f"b{column}")]
        for column in range(DIGITS)
    ]
    return torch.stack(by_column).argmax(0)


def moves_right(model):
    """Claim 1. The leading digit has no column, and nothing lies to the right of the units."""
    read = columns_read(model)[:DIGITS]
    before, after = read[1:], read[:-1]
    moved = (after == before - 1)[before > 0]
    return {"Heads that move one column to the right": moved.float().mean()}


def heads_carry_tasks(model, others=False):
    """Claim 2. The heads that read a column get a donor's values, and the digit must follow it.

    With `others`, all the other heads get them instead.
    """
    read, parts = columns_read(model), {}
    for task, below in [("BaseAdd", 0), ("ForceCarry", 1), ("Sum9", 1), ("ForceCarry", 2)]:
        follows = []
        for place in (2, 3, 4):
            column = place - below
            recipients, donors = carrylens.pairs(model, task, column=column, place=place, count=400)
            heads = read[place] != column if others else read[place] == column
            patch = Intervention("z", heads, places=[place], replacement="donor", source=donors)
            digit = said(model, recipients, patch)[:, place]
            follows.append(digit == carrylens.expected(donors)[:, place])
        parts[f"{task}, by the heads on {COLUMNS[below]}"] = torch.cat(follows)
    return parts


def heads_are_interchangeable(model, aligned=True):
    """Claim 3. Each head in turn gets its value from one place higher, and the digit must stand.

    `aligned` takes it from the same sum moved up a column, so the head sees the same digits.
    """
    a, b = (np.pad(number[:, :-1], [(0, 0), (1, 0)]) for number in (QUESTIONS.a, QUESTIONS.b))
    z = carrylens.activations(model, Questions(a, b) if aligned else QUESTIONS, "z")
    true, parts = carrylens.expected(QUESTIONS), {}
    for place in (1, 2):
        right = []
        for head in range(model.config.heads):
            value = z[:, [place + 1]][:, :, [head]]
            swap = Intervention("z", [head], places=[place], replacement="given", value=value)
            right.append(said(model, QUESTIONS, swap)[:, place] == true[:, place])
        name = f"Place {place} is right with any one head of place {place + 1}"
        parts[name] = torch.stack(right).all(0)
    return parts


def early_positions_are_idle(model):
    """Claim 4. All that the first layer computes before the equals sign is wiped."""
    equals_sign = min(model.config.layout.positions)
    wipe = Intervention("resid_post", positions=range(equals_sign))
    unchanged = said(model, QUESTIONS, wipe) == said(model, QUESTIONS)
    return {"Answers that do not change": unchanged.all(1)}


def failures_are_long_cascades(model):
    """Claim 5. Of the wrong digits, those whose carry crossed two or more Sum9 columns."""
    questions = carrylens.sample(100_000, seed=1)
    true = carrylens.expected(questions).numpy()
    sums = np.pad(questions.a + questions.b, [(0, 0), (0, 1)])  # [question, place]
    carried = true != sums % 10
    after_two_nines = np.pad((sums[:, :-2] == 9) & (sums[:, 1:-1] == 9), [(0, 0), (2, 0)])
    wrong = said(model, questions).numpy() != true
    return {"Wrong digits that are such carries": (carried & after_two_nines)[wrong]}


def judge_all(study, adder):
    short_sighted = adder.model()  # it will look back two columns, and no further
    short_sighted.weights["blocks.0.attn.W_O"][5:] = 0
    options = {"at_least": 0.9, "positive_control": adder, "redraw": False}
    yield study.judge(
        "staircase",
        "From one answer digit to the next, each head's attention moves one column to the right.",
        moves_right,
        **options,
    )
    yield study.judge(
        "three-columns",
        "The heads read a digit's own column for BaseAdd, the next lower for ForceCarry and Sum9, "
        "and the one below that for ForceCarry.",
        heads_carry_tasks,
        control=lambda model: heads_carry_tasks(model, others=True),
        **options,
    )
    yield study.judge(
        "one-algorithm",
        "All the middle digits are computed by the same algorithm.",
        heads_are_interchangeable,
        control=lambda model: heads_are_interchangeable(model, aligned=False),
        **options,
    )
    yield study.judge(
        "idle-question",
        "Nothing computed at the positions before the equals sign matters to the answer.",
        early_positions_are_idle,
        **options,
    )
    yield study.judge(
        "long-cascades",
        "The model's failures are carries that cross two or more Sum9 columns.",
        failures_are_long_cascades,
        **options | {"positive_control": short_sighted},
    )


if __name__ == "__main__":
    study = carrylens.load_study(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        for finding in judge_all(study, carrylens.handbuilt(out=scratch)):
            print(f"{finding.id}: {finding.verdict}. {finding.sentence}\n")
    print(f"Report: {carrylens.report(study.path).report}")
