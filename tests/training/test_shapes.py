"""Models that only the plain forward pass runs."""

import pytest

import carrylens
from carrylens import InputError


def test_a_rotary_model_trains_and_its_fork_stays_rotary(tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path / "run", positions="rotary", **tiny_settings)
    assert "pos_embed.W_pos" not in carrylens.load_run(run.path).model().weights
    losses = run.losses().drop(columns="step").mean(axis=1)
    assert losses.iloc[-1] < losses.iloc[0] - 0.2
    with pytest.raises(InputError, match="positions is 'rotary', not 'learned'"):
        carrylens.train(start=run, out=tmp_path / "fork", steps=40, positions="learned")


def test_an_attention_only_model_trains_and_has_no_neurons_to_measure(tiny_settings, tmp_path):
    run = carrylens.train(out=tmp_path, layer_norm=True, **tiny_settings | {"d_mlp": 0})
    assert not [name for name in run.model().weights if "mlp" in name or "ln2" in name]
    losses = run.losses().drop(columns="step").mean(axis=1)
    assert losses.iloc[-1] < losses.iloc[0] - 0.2
    for analysis in (carrylens.neurons, carrylens.ablate, carrylens.knockouts):
        with pytest.raises(InputError, match="attention-only"):
            analysis(run)
    with pytest.warns(carrylens.InputWarning, match="heads alone"):
        assert len(carrylens.circuit(run).variables)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"positions": "alibi"}, "choose from learned, coupled, rotary"),
        ({"positions": "rotary", "d_model": 6}, "must be even, not 3"),
        ({"positions": "rotary", "repairs": 1}, "learned positions"),
        ({"attn_only": True}, "set d_mlp=0"),
        ({"layout": "a1 a0 10 b1 b0 11 c1 c0"}, "training needs every answer digit"),
    ],
)
def test_an_impossible_shape_is_refused(tiny, settings, cause):
    with pytest.raises(InputError, match=cause):
        tiny(**settings)
