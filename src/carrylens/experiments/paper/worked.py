"""The worked question that stands beside each operation's five tasks."""

from carrylens.arithmetic.operations.operation import Operation
from carrylens.arithmetic.questions import Questions
from carrylens.arithmetic.tasks import DIGIT_TASKS
from carrylens.model.layout import Layout
from carrylens.reporting.naming import place_label

DIGITS = 5
EXAMPLES = {"+": "24652+24349", "-": "74352-21356"}  # every task shows, and a cascade


def worked_rows(operation: Operation) -> dict[str, list[object]]:
    """High place first. A place that never varies has no depth and no task."""
    text, layout = EXAMPLES[operation.symbol], Layout.parse("standard", DIGITS, operation.name)
    question, places = Questions.parse(text, DIGITS), layout.places[::-1]
    a, b = text.split(operation.symbol)
    depths = operation.depth(question)[0].tolist()
    tasks = [operation.task_names[DIGIT_TASKS[min(depth, 2)]] for depth in depths]
    blanks = [""] * (len(places) - DIGITS - 1)

    def shown(cells: list[str] | list[int]) -> list[object]:
        return [cells[place] if operation.tasks_at(DIGITS, place) else "" for place in places]

    task_row = shown(tasks)
    if layout.has_sign and not depths[-1]:
        task_row[0] = ""  # no borrow reaches the sign, and it has no column of its own
    return {
        "place": [place_label(place, DIGITS) for place in places],
        "a": [*blanks, "", *a],
        "b": [*blanks, operation.symbol, *b],
        "answer": list(layout.written(operation.answer(question))[0]),
        "depth": shown(depths),
        "task": task_row,
    }
