"""The paper's claims. Each measures, then judges by a rule written beside it."""

from carrylens.claims import (
    digit_order,
    fifteen,
    grokking,
    mechanism,
    rule,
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

# Our own, on what the model computes.
RULE_CLAIMS = (
    rule.PREDICTS_MISTAKES,
    rule.IN_THE_WEIGHTS,
    rule.VOTES_ARE_STEPS,
    rule.CASCADES,
    rule.SMALL_CIRCUIT,
    rule.SAME_TERMS,
    rule.ONE_TERM_PER_CHANGE,
)
