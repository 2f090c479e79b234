from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from carrylens.instruments.circuits.head_roles import head_groups
from carrylens.instruments.learning.probes import appearances, probe_accuracy, probe_table
from carrylens.model.handbuilt import build_adder
from carrylens.runs.recipe import Recipe
from carrylens.training.data import initial_model


def test_probes_date_a_planted_arrival_before_a_planted_use():
    built = build_adder(digits=3)
    final, weights = built.model, built.model.weights
    adding = np.array(built.neuron_tasks) == "BaseAdd"
    muted = weights["blocks.0.mlp.W_out"] * torch.tensor(adding)[:, None]
    stages = {
        0: initial_model(Recipe(digits=3, heads=8), 0),
        10: replace(final, weights=weights | {"blocks.0.mlp.W_out": muted}),  # known, not used
        20: final,
    }
    run = SimpleNamespace(checkpoints=stages, model=stages.get)
    table = probe_table(run, final, head_groups(final))
    steps = appearances(table).groupby("task")[["readable", "used"]].agg(set)
    assert steps.readable.to_dict() == {"BaseAdd": {10}, "ForceCarry": {10}, "Sum9": {10}}
    assert steps.used["ForceCarry"] == steps.used["Sum9"] == {20}
    chance = table.task.map({"BaseAdd": 0.1, "ForceCarry": 0.5, "Sum9": 0.5})
    assert (table.shuffled - chance).abs().max() < 0.1


def test_a_probe_gains_nothing_from_a_common_class():
    rng = np.random.default_rng(0)
    labels = (rng.random(3000) < 0.1).astype(int)
    assert probe_accuracy(rng.normal(size=(3000, 5)), labels) == pytest.approx(0.5, abs=0.07)
    assert probe_accuracy(np.ones((3000, 5)), labels) == 0.5


def test_reading_and_use_have_one_bar():
    rows = [(step, 2, "Sum9", 1, score, score) for step, score in enumerate([0.5, 0.7, 0.9])]
    columns = ["step", "place", "task", "column", "probe", "interchange_accuracy"]
    (first,) = appearances(pd.DataFrame(rows, columns=columns)).itertuples()
    assert first.readable == first.used == 2
