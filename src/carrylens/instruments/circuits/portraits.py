"""What the circuit's units respond to, at one typical place: tables for pictures."""

import numpy as np
import pandas as pd
from numpy.random import default_rng

from carrylens.arithmetic import tasks
from carrylens.arithmetic.questions import join
from carrylens.model.any_model import AnyModel
from carrylens.model.fast.patching import neuron_activations
from carrylens.model.forward import read
from carrylens.model.transformer import Model
from carrylens.support.streams import Stream

TOP = 3
PER_PAIR = 60
PER_CASE = 60


def typical_place(digits: int) -> int:
    """The lowest place with every task and some depth to spare, as far as the digits allow."""
    return max(min(3, digits - 1), 1)


def digit_maps(model: AnyModel, members: pd.DataFrame) -> pd.DataFrame:
    """Each task's top neurons: mean activation by digit pair, in the columns that matter."""
    digits, rng = model.config.digits, default_rng(Stream.DIGIT_MAPS)
    place, parts = typical_place(digits), []
    top = members[(members.place == place) & (members["rank"] < TOP)]
    for below, task in enumerate(tasks.DIGIT_TASKS):
        chosen = top[top.task == task]
        if chosen.empty:
            continue
        kinds = tasks.pattern(100 * PER_PAIR, digits, tasks.ANY)
        kinds[:, place - below + 1 : place] = tasks.NINE
        questions = model.config.operation.from_pattern(rng, kinds, place)
        firing = neuron_activations(model, questions, [place])[:, 0].numpy()
        for row in chosen.to_dict("records"):
            values = pd.Series(firing[:, row["layer"] * model.config.d_mlp + row["neuron"]])
            for column in sorted({place, place - below} - {digits}):
                means = values.groupby([questions.a[:, column], questions.b[:, column]]).mean()
                table = means.rename_axis(["a", "b"]).reset_index(name="activation")
                parts.append(table.assign(**{str(k): v for k, v in row.items()}, column=column))
    columns = ["place", "task", "rank", "layer", "neuron", "column", "a", "b", "activation"]
    return pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)


def head_outputs(model: Model) -> pd.DataFrame:
    """What each head writes, on its first two principal components, with each digit's task."""
    config, weights, rng = model.config, model.weights, default_rng(Stream.HEAD_OUTPUTS)
    place = typical_place(config.digits)
    operation = config.operation
    drawn = [operation.with_case(rng, PER_CASE, config.digits, place, case) for case in tasks.CASES]
    questions = join(drawn)
    task = np.array(tasks.DIGIT_TASKS)[np.minimum(operation.depth(questions)[:, place], 2)]
    case = np.where(operation.is_case(questions, tasks.NEAR_MISS, place), tasks.NEAR_MISS, task)
    parts = []
    for layer in range(config.layers):
        z = read(model, questions, [(layer, "z")], places=[place])[0][:, 0]
        for head, out in enumerate(weights[f"blocks.{layer}.attn.W_O"]):
            writes = (z[:, head] @ out.cpu()).nan_to_num(0, 0, 0).double().numpy()
            left, spread, _ = np.linalg.svd(writes - writes.mean(0), full_matrices=False)
            x, y = np.pad(left * spread, ((0, 0), (0, 1)))[:, :2].T
            parts.append(pd.DataFrame({"layer": layer, "head": head, "task": case, "x": x, "y": y}))
    return pd.concat(parts).assign(place=place)
