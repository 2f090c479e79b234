"""What stands where on the lengths study's page."""

from pathlib import Path

from carrylens.experiments.lengths import claims
from carrylens.experiments.lengths.figures import MISTAKES, REACH, figures
from carrylens.experiments.lengths.headlines import headlines
from carrylens.experiments.lengths.trials.asking import NEAR
from carrylens.experiments.lengths.trials.theft import IDLE
from carrylens.reporting.glossary import read_terms
from carrylens.reporting.outline import Page, Section

PAGE = Page(
    "Can a model add longer numbers than it was trained on?",
    introduction=(
        "Transformers of one layer learn sums of 1 to 10 digits, and write the units first. They "
        "are then asked sums of up to 200. The recipe long has coupled positions and a window. The "
        "others are smaller and have no window. They have coupled positions too, unless their name "
        "says otherwise, but for one length, which is an ordinary 5-digit model. Each claim was "
        "fixed before its seeds were trained."
    ),
    headlines=headlines,
    sections=(
        Section(REACH, "How far does each kind of position reach?", (claims.WINDOW_REACHES,)),
        Section(MISTAKES, "Where does a long answer go wrong?"),
        Section(
            "cause",
            "Why does it fail without a window?",
            (claims.THEFT, claims.THEFT_ALONE, claims.FORETOLD),
        ),
        Section("cure", "Can it do without a window?", (claims.PENALTY_REACHES,)),
        Section("phases", "Do the digits still have separate phase changes?", (claims.TOGETHER,)),
    ),
    figures=figures,
    terms=read_terms(Path(__file__).with_name("terms.toml"), near=NEAR, idle=IDLE),
)
