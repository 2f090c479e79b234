"""Read activations and intervene on them: does one head carry the carry?

Run it with no argument to use the hand-built adder, or give it any one-layer 5-digit run.
"""

import sys
import tempfile

import carrylens
from carrylens import Intervention

scratch = tempfile.TemporaryDirectory()
run = carrylens.load_run(sys.argv[1]) if sys.argv[1:] else carrylens.handbuilt(out=scratch.name)

# Read any activation: here, which neurons fire for the digit at place 3, which takes a carry.
firing = carrylens.activations(run, "22222+44944", "mlp.post")[0, 3]
print("most active neurons:", firing.topk(2).indices.tolist())

# Recipients and donors differ only in whether column 2 forces a carry into place 3.
recipients, donors = carrylens.pairs(run, "ForceCarry", column=2, place=3)
counterfactual = carrylens.expected(donors)[:, 3]

# Give each head in turn its output on the donor. A head that carries the variable moves the digit.
scores = []
for head in range(run.config.heads):
    patch = Intervention("z", units=[head], places=[3], replacement="donor", source=donors)
    said = carrylens.logits(run, recipients, [patch])[:, 3].argmax(-1)
    scores.append((said == counterfactual).float().mean().item())
    print(f"head {head}: the digit follows the donor in {scores[-1]:.0%} of pairs")

# Give the best head its mean over carry-free questions, and watch the carry go from one sum.
no_carry = carrylens.sample(1000, place=3, depth=0)
best = scores.index(max(scores))
mute = Intervention("z", units=[best], places=[3], replacement="mean", source=no_carry)
print("intact:", carrylens.ask(run, "22222+44944").answer)
print(f"without head {best}:", carrylens.ask(run, "22222+44944", [mute]).answer)
scratch.cleanup()
