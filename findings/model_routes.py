"""Second routes to the verdicts on finished models. Each gives named figures for one run.

They take 5-digit models of one layer without LayerNorm, and look at one place.
"""

from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F

import carrylens
from carrylens import Intervention
from sums import FORCED, NINE, PLACE, digit, draw

COUNT = 2000
FAINT = 0.05  # of the most active neuron's activation; a ratio of two traces means nothing
SEARCH_STEPS = 300

# The columns below the place, from the nearest.
CASES = {
    "no carry": {},
    "carry": {"c2": FORCED},
    "cascade": {"c2": NINE, "c1": FORCED},
    "near miss": {"c2": NINE},
}


def neuron_counts(run):
    """Count all neurons twice as active as on their controls, where the study takes eight."""
    rng = np.random.default_rng(1)

    def firing(count=300, **columns):
        return carrylens.activations(run, draw(rng, count, 5, **columns), "mlp.post").mean(0)

    def count(on, *controls):
        return int(((on > 2 * torch.stack(controls).amax(0)) & (on > FAINT * on.max())).sum())

    by_sum = torch.stack([firing(c2=[total]) for total in range(19)])  # [sum, place, neuron]
    pairs = 10.0 - (torch.arange(19) - 9).abs()

    def tuned(total, place):
        sides = slice(total), slice(total + 1, None)
        means = [pairs[s] @ by_sum[s, place] / pairs[s].sum() for s in sides]
        return count(by_sum[total, place], *means)

    on = {name: firing(COUNT, **columns)[PLACE] for name, columns in CASES.items()}
    others = [total for total in range(5, 14) if total != 9]
    return {
        "carry": count(on["carry"], on["no carry"]),
        "sum9 above": tuned(9, PLACE),
        "other above": np.mean([tuned(total, PLACE) for total in others]),
        "sum9 own": tuned(9, PLACE - 1),
        "other own": np.mean([tuned(total, PLACE - 1) for total in others]),
        "cascade": count(on["cascade"], on["near miss"]),
        "cascade only": count(on["cascade"], on["near miss"], on["carry"]),
    }


def searched_zeroing(run):
    """Search by gradient for neurons to zero, where the study ranks them by activation."""
    rng, weights = np.random.default_rng(2), run.model().weights
    votes = weights["blocks.0.mlp.W_out"] @ weights["unembed.W_U"]

    def observed(columns):
        questions = draw(rng, COUNT // 2, 5, **columns)
        firing = carrylens.activations(run, questions, "mlp.post")[:, PLACE].contiguous()
        return firing, carrylens.logits(run, questions)[:, PLACE], digit(questions)

    search, test = ({name: observed(c) for name, c in CASES.items()} for _ in range(2))

    def outcomes(half, zeroed, shifts):
        for case, shift in shifts.items():
            firing, out, true = half[case]
            yield out - firing @ (zeroed[:, None] * votes), (true + shift) % 10

    def attempt(shifts):
        """How often each case's digit is off by just its shift, with the best neurons found."""
        lean = torch.full((len(votes),), -1.0, requires_grad=True)
        optimiser, generator = torch.optim.Adam([lean], 0.1), torch.Generator().manual_seed(0)
        for step in range(SEARCH_STEPS):
            # Noise and a falling temperature drive each neuron to be either zeroed or kept.
            noise = torch.rand(len(votes), generator=generator).logit(1e-6)
            zeroed = torch.sigmoid((4 * lean + noise) / (1 - 0.8 * step / SEARCH_STEPS))
            optimiser.zero_grad()
            sum(F.cross_entropy(*pair) for pair in outcomes(search, zeroed, shifts)).backward()
            optimiser.step()
        found = outcomes(test, zeroed := (lean.detach() > 0).float(), shifts)
        return [(out.argmax(1) == aim).float().mean().item() for out, aim in found], zeroed

    (lost, intact), zeroed = attempt({"carry": -1, "no carry": 0})
    (nonsense, _), _ = attempt({"carry": 3, "no carry": 0})
    deep, _ = attempt({"cascade": -1, "carry": 0, "near miss": 0})
    shallow, _ = attempt({"carry": -1, "cascade": 0, "no carry": 0})
    return {
        "lost": lost,
        "damage": 1 - intact,
        "zeroed": zeroed.mean().item(),
        "nonsense": nonsense,
        "cascades lost": deep[0],
        "carries kept": deep[1],
        "carries lost": shallow[0],
        "cascades kept": shallow[1],
    }


def every_head_group(run):
    """Try every group of heads on Sum9, where the study drops heads one by one."""
    scores = {"some": [], "all": []}
    for place in range(2, 6):
        recipients, donors = carrylens.pairs(run, "Sum9", column=place - 1, place=place, count=500)
        true, heads = digit(donors, place), range(run.config.heads)

        def obeyed(group, place=place, recipients=recipients, donors=donors, true=true):
            patch = Intervention("z", group, places=[place], replacement="donor", source=donors)
            said = carrylens.logits(run, recipients, [patch])[:, place].argmax(1)
            return (said == true).float().mean().item()

        groups = (group for size in (1, 2, 3) for group in combinations(heads, size))
        scores["some"].append(max(map(obeyed, groups)))
        scores["all"].append(obeyed(heads))
    return {name: np.mean(values) for name, values in scores.items()}


def errors_by_sum(run):
    """The five tasks cannot tell a sum of 10 from one of 18, so their errors could not either."""
    rng = np.random.default_rng(3)

    def wrong(sums):
        questions = draw(rng, COUNT, 5, range(19), c2=NINE, c1=sums)
        said = carrylens.logits(run, questions)[:, PLACE].argmax(1)
        return (said != digit(questions)).float().mean().item()

    return {"close": wrong([8, 10]), "far": wrong([*range(5), *range(14, 19)])}
