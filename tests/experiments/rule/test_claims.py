"""The claims about the rule, through the real measurements, on adders made to order."""

import math
from functools import cache

import pytest
import torch

from carrylens.experiments.rule.claims import CLAIMS
from carrylens.model.fast.narrowing import in_basis
from carrylens.runs.recipe import Recipe
from carrylens.runs.saving import save_model
from carrylens.training.data import initial_model

pytestmark = pytest.mark.usefixtures("brief_rules")

OF_ONE_MODEL = [claim.id for claim in CLAIMS if claim.id != "rule-term-per-change"]


def widened(model):
    """Its digits are one-hot, and take more than a quarter of its own narrow stream."""
    return in_basis(model, torch.eye(model.config.d_model, 192))


def with_a_slip(model):
    """In every column, 1 + 2 and 2 + 1 give 7, which no carry explains."""
    w_out = model.weights["blocks.0.mlp.W_out"]
    w_out[[2 * 12, 2 * 21]] = w_out[2 * 7].clone()
    return model


def with_one_head_for_two_columns(model):
    """Head 2 takes over head 3's column, at a tenth of the attention."""
    w_q, w_o = (model.weights[f"blocks.0.attn.W_{name}"] for name in "QO")
    w_q[2] = torch.maximum(w_q[2], w_q[3] * (1 - math.log(10) / 512))
    w_o[3] = 0
    return model


@pytest.fixture(scope="module")
def group_named(voting_adder, measure, tables_read_by, group_of, tmp_path_factory):
    models = {
        "two votes": lambda: widened(voting_adder([1, 0.5], 0.25)),
        "three votes": lambda: with_a_slip(voting_adder([1, 0.5, 0.25], 0.125)),
        "hair trigger": lambda: voting_adder([1], 0.98),
        "one sum": lambda: with_one_head_for_two_columns(voting_adder([1, 1], 0.04, linear=True)),
        "untrained": lambda: initial_model(Recipe(digits=3, d_model=32, d_mlp=32), 0),
    }
    run = cache(lambda name: save_model(models[name](), name, tmp_path_factory.mktemp("voter")))

    def group(id, *names):
        return group_of([measure(run(name), tables_read_by(id)) for name in names], digits=3)

    return group


@pytest.mark.parametrize(
    ("id", "verdict", "models"),
    [
        ("rule-mistakes", "supported", ["one sum"]),
        ("rule-mistakes", "refuted", ["three votes"]),
        ("rule-in-the-weights", "supported", ["two votes"]),
        ("rule-in-the-weights", "refuted", ["hair trigger"]),
        ("rule-in-the-weights", "not_tested", ["three votes"]),  # its rule fits badly
        ("rule-votes-are-steps", "supported", ["two votes"]),
        ("rule-votes-are-steps", "refuted", ["one sum"]),
        ("rule-cascades", "supported", ["two votes"]),
        ("rule-cascades", "refuted", ["one sum"]),
        ("rule-cascades", "not_tested", ["hair trigger"]),
        ("rule-small-circuit", "supported", ["two votes"]),
        ("rule-small-circuit", "refuted", ["hair trigger"]),
        ("rule-same-terms", "supported", ["two votes", "one sum"] * 20),
        ("rule-same-terms", "refuted", ["two votes", "hair trigger"] * 4),
        ("rule-same-terms", "inconclusive", ["two votes", "three votes"] * 20),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1],
)
def test_a_planted_model_gets_its_verdict(id, verdict, models, group_named, finding_of):
    assert finding_of(id, group_named(id, *models)).verdict == verdict


@pytest.mark.parametrize("id", OF_ONE_MODEL)
def test_an_untrained_model_is_not_tested_and_would_pass_no_part(
    id, group_named, finding_of, parts_passed
):
    group = group_named(id, *["untrained"] * 4)
    assert finding_of(id, group).verdict == "not_tested"
    assert parts_passed(id, group) == []


@pytest.mark.parametrize("id", ["rule-in-the-weights", "rule-small-circuit"])
def test_the_control_fails_where_the_claim_holds(id, group_named, finding_of):
    part = finding_of(id, group_named(id, "two votes")).recipes[0].parts[0]
    assert part.control < 0.6 < part.effect
