"""Why the top place comes early, and what a phase change is."""

import numpy as np

from carrylens.evidence.finding import Evidence
from carrylens.evidence.over_seeds import Effect, Outcome, share_of_seeds, tally
from carrylens.evidence.results import Group, Results
from carrylens.experiments.order import tables as tables
from carrylens.experiments.order.claims.common import (
    MATTERS,
    comes_by,
    drops,
    last_step,
    negated,
    order_claim,
    share_of,
    typical,
)
from carrylens.experiments.order.trials import grafts, sources
from carrylens.experiments.order.trials.grafts import ATTENTION, BEFORE, NEURONS
from carrylens.experiments.order.trials.rivals import LATE
from carrylens.training import drops as rule
from carrylens.training.drops import ORDINARY, Drops

MUCH_LATER = 3  # times the steps; the ordinary winner, which has no source of its own, takes less


def _top_is_informed(group: Group) -> Evidence:
    def leads(trial: str) -> Effect:
        def holds(run: Results) -> bool:
            own = drops(run, tables.SOURCES, trial)
            return rule.top(own) < rule.nth_low(own, 1)

        return share_of_seeds(f"{trial}: the top place still precedes the low ones", group, holds)

    def slowed(trial: str, factor: float) -> Effect:
        def holds(run: Results, trial: str = trial) -> Outcome:
            step = rule.top(drops(run, tables.SOURCES, trial))
            deadline = factor * rule.top(drops(run))
            return negated(comes_by(step, deadline, last_step(run, tables.SOURCES, trial)))

        part = share_of_seeds(f"{trial}: it takes over {factor:g} times as long", group, holds)
        return part.against(sources.NO_LOSS, share_of(group, lambda r: holds(r, sources.NO_LOSS)))

    def when(trial: str) -> str:
        return typical(group, lambda run: rule.top(drops(run, tables.SOURCES, trial)))

    neither, backwards = slowed(sources.NEITHER, MUCH_LATER), leads(sources.REVERSED)
    return Evidence(
        f"{_information_in_words(group)}In the median seed, the top place drops "
        f"{typical(group, lambda run: rule.top(drops(run)))}; with no loss on the leading digit, "
        f"{when(sources.NO_LOSS)}; and with that digit hidden, {when(sources.HIDDEN)}. With both "
        f"changes it takes over {MUCH_LATER} times as long in {tally(neither)} seeds. With the "
        f"answer reversed it drops {when(sources.REVERSED)}, and precedes the low places in "
        f"{tally(backwards)}.",
        (
            leads(sources.NO_LOSS),
            leads(sources.HIDDEN),
            neither,
            slowed(sources.REVERSED, LATE),
            slowed(sources.REVERSED_NEITHER, MUCH_LATER),
            backwards.aside(),
        ),
    )


def _no_hint_no_lead(group: Group) -> Evidence:
    def unhinted(run: Results) -> Drops:
        return drops(run, tables.NO_HINTS, sources.NEITHER)

    def follows_closely(run: Results) -> Outcome:
        own, last = unhinted(run), last_step(run, tables.NO_HINTS, sources.NEITHER)
        return comes_by(rule.nth_low(own, 1), MATTERS * rule.top(own), last)

    def is_first(run: Results) -> Outcome:
        own = unhinted(run)
        return None if np.isinf(own[:-1]).all() else rule.top(own) < rule.nth_low(own, 1)

    close = share_of_seeds(
        "The first low place follows the top one closely", group, follows_closely
    )
    first = share_of_seeds("The top place is still first", group, is_first)
    usually = share_of(group, lambda r: rule.nth_low(drops(r), 1) <= MATTERS * rule.top(drops(r)))
    return Evidence(
        f"With neither source, the median seed's top place drops "
        f"{typical(group, lambda run: rule.top(unhinted(run)))}. The first low place takes at most "
        f"{MATTERS} times as long in {tally(close)} seeds. The top place is still the first "
        f"in {tally(first)}.",
        (close.against("with both sources", usually), first.aside()),
    )


def _information_in_words(group: Group) -> str:
    table = group.runs[0][tables.INFORMATION]
    if table.empty:
        return ""
    *low, top, leading = table[table.trial == ORDINARY].nats
    return (
        f"One operand digit tells {leading:.2f} nats about the leading digit, {top:.2f} about the "
        f"top place, and at most {max(low):.2g} about a low one. "
    )


def wait(run: Results, trial: str) -> float:
    """The steps from the fork to the winner's drop. NaN if the seed had no winner to fork."""
    winner = rule.winner(drops(run))
    if winner is None or run[tables.GRAFTS].empty:
        return np.nan
    return float(drops(run, tables.GRAFTS, trial)[winner] - (drops(run)[winner] - BEFORE))


def _within(run: Results, trial: str, steps: float) -> Outcome:
    if np.isnan(waited := wait(run, trial)):
        return None
    forked = rule.nth_low(drops(run), 1) - BEFORE
    return comes_by(waited, steps, last_step(run, tables.GRAFTS, trial) - forked)


def _attention_makes_the_change(group: Group) -> Evidence | str:
    forked = [run for run in group.runs if not run[tables.GRAFTS].empty]
    if not forked:
        return "No seed had a winner to experiment on."
    graft, graft_control = f"graft {ATTENTION}", f"graft {NEURONS}"
    freeze, freeze_control = f"freeze {ATTENTION}", f"freeze {NEURONS}"

    def beats_neurons(run: Results) -> Outcome:
        return None if run[tables.GRAFTS].empty else wait(run, graft) < wait(run, graft_control)

    def median(trial: str) -> str:
        steps = np.median([wait(run, trial) for run in forked])
        return f"{steps:.0f}" if np.isfinite(steps) else f"over {grafts.PATIENCE * BEFORE}"

    parts = (
        share_of_seeds(
            "Attention grafted: the wait is halved", group, lambda r: _within(r, graft, BEFORE / 2)
        ),
        share_of_seeds("It is shorter than with the neurons grafted", group, beats_neurons),
        share_of_seeds(
            f"Attention frozen: the wait is over {MUCH_LATER} times as long",
            group,
            lambda run: negated(_within(run, freeze, MUCH_LATER * BEFORE)),
        ),
        share_of_seeds(
            "Neurons frozen: the wait is at most doubled",
            group,
            lambda run: _within(run, freeze_control, 2 * BEFORE),
        ),
    )
    return Evidence(
        f"A run is forked {BEFORE} steps before its winner drops. With the attention weights from "
        f"after the drop, it waits a median of {median(graft)} steps, and with the neurons from "
        f"then, {median(graft_control)}. With its attention weights frozen it waits "
        f"{median(freeze)}, and with its neurons frozen {median(freeze_control)}.",
        parts,
    )


TOP_IS_INFORMED = order_claim(
    "top-digits-informed",
    "The two leftmost digits come early because one operand digit alone tells something of them.",
    "The top column has two sources: the leading digit's own loss, and that digit being visible "
    "to the top place. In most seeds, with either one the top place still drops before every low "
    f"place, and with neither it takes over {MUCH_LATER} times as long. A reversed answer hides "
    f"the leading digit, so it must then take over {LATE} times as long, and with no loss on that "
    f"digit over {MUCH_LATER} times.",
    [tables.SOURCES, tables.INFORMATION],
    _top_is_informed,
)
NO_HINT_NO_LEAD = order_claim(
    "no-hint-no-lead",
    "Without that information, the top place is hardly ahead of the low ones.",
    "The leading digit is hidden and has no loss. In most seeds, the first low place to drop then "
    f"takes at most {MATTERS} times as many steps as the top place.",
    [tables.NO_HINTS],
    _no_hint_no_lead,
)
ATTENTION_MAKES_CHANGE = order_claim(
    "change-is-attention",
    "A low digit's phase change is its position finding its column; the neurons need not change.",
    "The attention weights are W_pos, W_Q and W_K. In most seeds, grafting them from "
    f"{grafts.AFTER} steps after the winner's drop into the model {BEFORE} steps before it halves "
    "the wait, and shortens it more than grafting the MLP does. Freezing them there makes it over "
    f"{MUCH_LATER} times as long, while freezing the MLP at most doubles it.",
    [tables.GRAFTS],
    _attention_makes_the_change,
)
