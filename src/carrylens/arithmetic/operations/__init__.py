"""Addition and subtraction, each as one object that owns its arithmetic, tasks and questions.

`operation.py` says what an operation offers, and `choices.py` which ones a model can be trained on.
"""
