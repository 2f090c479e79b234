"""The order study's page: its sections, and each claim's chart with how to read it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from carrylens.evidence.finding import Claim
from carrylens.evidence.over_seeds import MIN_SEEDS
from carrylens.evidence.results import Group
from carrylens.experiments.order import charts
from carrylens.experiments.order.claims import causes, chance, rivalry, steering
from carrylens.experiments.order.headlines import order_headlines
from carrylens.experiments.order.trials.rivals import LATE
from carrylens.experiments.order.trials.steering import ONE_PLACE, STAIRCASE
from carrylens.reporting.charts.marks import PADDING
from carrylens.reporting.charts.style import Chart
from carrylens.reporting.figure import UNDER_CLAIM, Figure
from carrylens.reporting.glossary import read_terms
from carrylens.reporting.outline import Page, Section
from carrylens.training import drops

# In the order in which the explanation is told.
SECTIONS = (
    Section(
        "hints",
        "Do the two leftmost digits get a hint?",
        (causes.TOP_IS_INFORMED, causes.NO_HINT_NO_LEAD),
    ),
    Section("change", "What happens at a phase change?", (causes.ATTENTION_MAKES_CHANGE,)),
    Section(
        "rivalry",
        "Does just one low digit come early, and why?",
        (rivalry.ONE_EARLY, rivalry.COMPETE, rivalry.SHARED_QUERY, rivalry.CARRY_COLUMN_LOSES),
    ),
    Section(
        "chance",
        "What picks the winner, and when?",
        (chance.WEIGHTS_OVER_DATA, chance.SETTLED_LATE, chance.WINNER_FORESEEN),
    ),
    Section(
        "steering",
        "Can the order be set?",
        (steering.SETS_WINNER, steering.SETS_ORDER, steering.STILL_ADDS, steering.FASTER),
    ),
    Section("removing", "Can it be removed?", (steering.ROTARY_TOGETHER,)),
)

_DOTS = "A dot is a seed, and the tick is the median."
# The claim, its chart, and the chart's title and caption.
_FIGURES: tuple[tuple[Claim, Callable[[Group], Chart], str, str], ...] = (
    (
        causes.TOP_IS_INFORMED,
        charts.top_place,
        "What one digit tells, and what happens without it",
        "Above: exactly how much one operand digit tells about each answer digit, in nats, given "
        f"the answer digits that are visible. Below: the top place's drop. {_DOTS} A trial is "
        "stopped after five times the ordinary wait.",
    ),
    (causes.NO_HINT_NO_LEAD, charts.no_hints, "The top place's lead, with and without it", _DOTS),
    (
        causes.ATTENTION_MAKES_CHANGE,
        charts.change,
        "Inside a phase change",
        "Above: each position around the winner's drop, as a mean over seeds. The last panel is "
        "the share of the neurons' variance that the column's sum explains. Below: the wait for "
        f"that drop after some weights were grafted in from after it, or frozen. {_DOTS}",
    ),
    (rivalry.ONE_EARLY, charts.turns, "When the digits drop", _DOTS),
    (
        rivalry.COMPETE,
        charts.runners_up,
        "The next low digit, with and without the winner",
        f"“The next” is the first to drop of the low places other than the seed's winner. {_DOTS}",
    ),
    (
        rivalry.SHARED_QUERY,
        charts.sharing,
        "One query for all the low places",
        "Above, as means over seeds: a cosine of 1 is the same query, and a lean of 1 is as much "
        "attention as an even spread would give. Below: the first and second low drops, when "
        f"each low place trains its own copy of some weights. {_DOTS} A trial is stopped once its "
        "second drop is late.",
    ),
    (
        rivalry.CARRY_COLUMN_LOSES,
        charts.moved_carry,
        "Who wins when the top's carry comes from elsewhere",
        "In the lower two rows, only the two leftmost digits of the answer are changed.",
    ),
    (
        chance.WEIGHTS_OVER_DATA,
        charts.variance,
        "What sets each digit's timing",
        "With 90% intervals. “The two together” is what neither explains by itself: the luck of "
        "these weights meeting these questions.",
    ),
    (
        chance.SETTLED_LATE,
        charts.survival,
        "How often the order survives other questions",
        "With 95% intervals. The dashed line is how often two unrelated seeds have one winner.",
    ),
    (
        chance.WINNER_FORESEEN,
        charts.foresight,
        "How early the winner can be named",
        "With its 95% interval. No look is used once a low digit's loss has moved. The dashed line "
        "is always guessing the commonest winner.",
    ),
    (
        steering.SETS_WINNER,
        charts.head_starts,
        "Who wins with a head start",
        "The same seeds in every row.",
    ),
    (steering.SETS_ORDER, charts.whole_orders, "The drops, when an order is asked for", _DOTS),
    (
        steering.STILL_ADDS,
        partial(charts.races, start=ONE_PLACE),
        "Training with a head start",
        "A line for each seed and start.",
    ),
    (
        steering.FASTER,
        partial(charts.races, start=STAIRCASE),
        "Training with every head aimed",
        "A line for each seed and start. The learning rate falls over the last 40% of the steps.",
    ),
    (steering.ROTARY_TOGETHER, charts.rotary, "Learned and rotary positions", _DOTS),
)


def _figures(group: Group, groups: Sequence[Group]) -> Iterator[Figure]:
    """Each is named after its claim."""
    for claim, draw, title, caption in _FIGURES:
        tried = group.having(*claim.needs.tables)
        if len(tried.runs) >= MIN_SEEDS:
            chart = draw(tried).properties(padding=PADDING)
            yield Figure(claim.id, title, caption, chart, section=UNDER_CLAIM, claims=(claim,))


TERMS = read_terms(
    Path(__file__).with_name("terms.toml"),
    late=LATE,
    window=drops.WINDOW,
    level=drops.LEVEL,
    leading_level=drops.LEADING_LEVEL,
)
PAGE = Page(
    "Why the digits are learnt in the order they are",
    headlines=order_headlines,
    sections=SECTIONS,
    figures=_figures,
    terms=TERMS,
    template=Path(__file__).with_name("page.html.jinja"),
)
