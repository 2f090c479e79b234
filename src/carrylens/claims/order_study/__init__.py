"""Our own claims on why the digits come in their order, which `study --preset order` judges."""

from collections.abc import Sequence

from carrylens.claims.finding import Finding
from carrylens.claims.order_study import causes, chance, rivalry, steering
from carrylens.claims.order_study.common import order_finding
from carrylens.measurements import order_tables
from carrylens.measurements.results import Group

# In the order in which the explanation is told.
ORDER_CLAIMS = (
    causes.TOP_IS_INFORMED,
    causes.NO_HINT_NO_LEAD,
    causes.ATTENTION_MAKES_CHANGE,
    rivalry.ONE_EARLY,
    rivalry.COMPETE,
    rivalry.SHARED_QUERY,
    rivalry.CARRY_COLUMN_LOSES,
    chance.WEIGHTS_OVER_DATA,
    chance.SETTLED_LATE,
    chance.WINNER_FORESEEN,
    steering.SETS_WINNER,
    steering.SETS_ORDER,
    steering.STILL_ADDS,
    steering.FASTER,
    steering.ROTARY_TOGETHER,
)


def is_order_study(groups: Sequence[Group]) -> bool:
    return groups[0].has(order_tables.DROPS)


def order_findings(groups: Sequence[Group]) -> list[Finding]:
    return [order_finding(claim, groups) for claim in ORDER_CLAIMS]
