import pytest

from carrylens.curves.names import kind_of

KINDS = {
    "loss": "token_0|0|Value|curve 3|place 2|train_losses|valLoss|top5_error|eval/ppl|norm_loss|"
    "lr=0.01|wd_1e-3|acc-sweep - loss|big-lr - tok0|accumulated|normal",
    "accuracy": "val_acc|Test Accuracy|accuracies|valAcc|acc1|eval/f1|top1|train_accs|"
    "loss-sweep - acc|val_acc - value",
    "other": "lr|learning_rate|lr-AdamW|weight_norm_0|grad_2.0_norm/mlp.weight|train_size|"
    "loss_scale|loss/grad_norm|eval_runtime|eval_samples_per_second|loss-sweep - lr",
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(kind):
    names = KINDS[kind].split("|")
    assert {name: kind_of(name) for name in names} == dict.fromkeys(names, kind)
