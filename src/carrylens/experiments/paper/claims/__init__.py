"""The paper's claims. Each measures, then judges by a rule written beside it."""

from carrylens.experiments.paper.claims import (
    digit_order,
    fifteen,
    grokking,
    mechanism,
    shares,
    task_neurons,
    task_order,
)

CLAIMS = (
    shares.TASK_SHARES,
    digit_order.DIGIT_PHASES,
    digit_order.ORDER_UNSTABLE,
    digit_order.FIRST_TOKENS,
    digit_order.UNITS_FIRST,
    task_neurons.FORCECARRY_NEURONS,
    task_neurons.FORCECARRY_ABLATION,
    task_neurons.SUM9_NEURONS,
    task_neurons.USESUM9_NEURONS,
    task_neurons.USESUM9_ABLATION,
    grokking.GROKKING,
    grokking.MEMORISE_FIRST,
    fifteen.FIFTEEN_DIGITS,
    fifteen.BASEADD_AT_ONCE,
    task_order.BASE_BEFORE_COMPOUND,
    task_order.COLUMN_CHAIN,
    task_order.SUM9_INVISIBLE,
    task_order.ORDER_PER_DIGIT,
    task_order.ORDER_EFFICIENCY,
    mechanism.BASE_TASKS_CAUSAL,
    mechanism.STATE_BEFORE_USE,
    mechanism.COMPOUND_INDEPENDENT,
    mechanism.TASKS_SUFFICIENT,
)
