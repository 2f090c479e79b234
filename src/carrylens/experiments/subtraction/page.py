"""What stands where on the subtraction study's page."""

from pathlib import Path

from carrylens.experiments.order.trials.rivals import LATE
from carrylens.experiments.subtraction.claims import order, sharing, start
from carrylens.experiments.subtraction.figures import PRESETS, figures
from carrylens.experiments.subtraction.headlines import headlines
from carrylens.reporting.glossary import read_terms
from carrylens.reporting.outline import Page, Section
from carrylens.training import drops

PAGE = Page(
    "Do our explanations of addition carry over to subtraction?",
    introduction=(
        "Small transformers learn to subtract 5-digit numbers, as in 00123-00456=-000333. Place 4 "
        "of the answer is the top place, and places 0 to 3 are the low ones. A digit drops when "
        "its loss starts its steep fall, and the first low place to drop is the winner. Each claim "
        "is about one recipe, and was fixed before its seeds were looked at."
    ),
    headlines=headlines,
    sections=(
        Section(
            "order",
            "Do the digits come in the order of a sum's?",
            (order.SIGN_AND_TOP_FIRST, order.ONE_EARLY, order.UNDER_TOP_LOSES),
        ),
        Section("sharing", "Is a borrow worked out where a carry is?", (sharing.SHARED,)),
        Section("start", "Does it help to know how to add?", (start.ADDER_HELPS,)),
        Section(PRESETS, "How often are the finished models wrong?"),
    ),
    figures=figures,
    terms=read_terms(
        Path(__file__).with_name("terms.toml"),
        late=LATE,
        window=drops.WINDOW,
        level=drops.LEVEL,
        sign_level=drops.LEADING_LEVEL,
    ),
)
