"""What a model really computes, as a rule that is small enough to read.

`target.py` says what a rule decides, and `form.py` what a rule is. `fitting.py`, `scoring.py` and
`terms.py` need only the model's answers. `wiring.py`, `small_circuit.py` and `frequencies.py` look
at its weights. `rule.py` puts them together, and `explaining.py` puts the rule into words.
"""
