"""The probes' shared work against the textbook's way."""

import numpy as np
import torch

from carrylens.arithmetic.addition.samplers import uniform
from carrylens.instruments.learning import probes
from carrylens.model.config import ModelConfig, weight_shapes
from carrylens.model.fast.narrowing import narrowed, stream_basis
from carrylens.model.layout import Layout
from carrylens.model.transformer import Model


def fisher(features, labels, split):
    means = np.stack([features[:split][labels[:split] == label].mean(0) for label in range(3)])
    within = features[:split] - means[labels[:split]]
    ridge = probes.SHRINKAGE * features.var(0).mean() * np.eye(features.shape[1])
    gaps = features[split:, None] - means
    precision = np.linalg.inv(within.T @ within / split + ridge)
    guesses = np.einsum("qcd,de,qce->qc", gaps, precision, gaps).argmin(1)
    return np.mean([(guesses[labels[split:] == label] == label).mean() for label in range(3)])


def test_labellings_that_share_features_are_scored_as_if_alone():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 600)
    features = 5 + rng.normal(size=(600, 6)) + rng.normal(size=(3, 6))[labels] / 2
    labellings = [labels, rng.permutation(labels)]
    expected = [fisher(features, labelling, 400) for labelling in labellings]
    np.testing.assert_allclose(probes.probe_accuracies(features, labellings), expected)


def test_a_wide_model_has_the_same_features_by_way_of_the_narrow_one():
    rng, layout = np.random.default_rng(0), Layout.parse("standard", 2)
    config = ModelConfig(layout, 1, 2, 200, 30, 64, 12, 10, layout.length)
    shapes = weight_shapes(config).items()
    model = Model(config, {name: torch.tensor(rng.normal(0, 0.1, size)) for name, size in shapes})
    questions = uniform(rng, 120, 2)
    plain = probes._features(probes._streams(model, model, None, questions, 1))
    fast = probes._features(
        probes._streams(model, narrowed(model), stream_basis(model), questions, 1)
    )
    # Components have no fixed sign, so compare the products between questions.
    np.testing.assert_allclose(fast @ fast.T, plain @ plain.T, atol=1e-6)
