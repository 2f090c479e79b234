"""Commands that look at what a model does, and at curves."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import carrylens
from carrylens.cli.options import Device, Json, RunPath, Step
from carrylens.cli.output import print_json, print_table, records


def evaluate(
    run: RunPath,
    questions: Annotated[int, Option(help="How many uniform questions.")] = 200_000,
    seed: Annotated[int, Option(min=0, help="Picks the questions.")] = 0,
    step: Step = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Accuracy on whole answers, at each place, and by carry depth."""
    scores = carrylens.evaluate(run, questions=questions, seed=seed, step=step, device=device)
    by_depth = scores.depths.pivot(index="place", columns="depth", values="accuracy")
    if as_json:
        places = [
            place | {"by_depth": by_depth.iloc[place["place"]].dropna().to_dict()}
            for place in records(scores.places)
        ]
        overall = {k: getattr(scores, k) for k in ("accuracy", "low", "high", "loss", "questions")}
        print_json(overall | {"scoring": "teacher_forced", "places": places})
        return
    print(
        f"Whole answers right: {scores.accuracy:.2%} (95% interval {scores.low:.2%} to "
        f"{scores.high:.2%}, {scores.questions:,} uniform questions). Mean loss {scores.loss:.4f}."
        "\n\nDigits right, teacher-forced. Each depth has questions of its own:"
    )
    table = scores.places[["place", "accuracy"]].join(by_depth.add_prefix("depth "))
    print_table(table, percent=table.columns[1:])


def ask(
    run: RunPath,
    question: Annotated[str, Argument(metavar="SUM", help="Such as 22662+22342.")],
    step: Step = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """The model's answer to one sum, with the task that each digit needs."""
    said = carrylens.ask(run, question, step=step, device=device)
    if as_json:
        texts = {"question": said.question, "answer": said.answer, "expected": said.expected}
        print_json(texts | {"places": records(said.places)})
        return
    a, b = said.question.split("+")
    marks = "".join(" " if x == y else "^" for x, y in zip(said.answer, said.expected, strict=True))
    verdict = "right" if said.answer == said.expected else "wrong"
    lines = [f"   {a}", f"+  {b}", "-" * (len(a) + 3), f"  {said.expected}  expected"]
    print("\n".join([*lines, f"  {said.answer}  the model: {verdict}", f"  {marks}".rstrip()]))
    print_table(said.places[::-1], percent=["confidence"])


def phases(
    source: Annotated[
        Path, Argument(metavar="RUN_OR_FILE", help="A run, or curves as CSV, TSV, .npy or .pth.")
    ],
    plot: Annotated[Path | None, Option(help="Draw them too: FILE.svg, .png or .pdf.")] = None,
    as_json: Json = False,
) -> None:
    """Find the phase changes in loss curves."""
    found = carrylens.phases(source)
    if plot:
        carrylens.plot(found, plot)
    if as_json:
        tables = {"changes": found.changes, "spikes": found.spikes}
        curves = [
            {"name": name}
            | {key: records(t[t.curve == name].drop(columns="curve")) for key, t in tables.items()}
            for name in found.names
        ]
        print_json({"curves": curves, "grokking": records(found.grokking)})
        return
    changes = found.changes.assign(**{"+-": (found.changes.step_high - found.changes.step_low) / 2})
    print(
        "Phase changes. Step is the midpoint, with its 95% margin; onset and end are 10% and 90%."
    )
    print_table(changes.filter(["curve", "step", "+-", "onset", "end", "before", "after", "task"]))
    if steady := [name for name in found.names if name not in set(changes.curve)]:
        print(f"\nNo phase change in: {', '.join(steady)}")
    if len(found.spikes):
        print(f"\nSpikes that recover: {len(found.spikes)}, of which the highest:")
        print_table(found.spikes.nlargest(5, "peak"))
    if len(found.grokking):
        print("\nDelay from fitting the training set to generalising, in steps:")
        print_table(found.grokking)


def mistakes(
    run: RunPath, step: Step = None, device: Device = "cpu", as_json: Json = False
) -> None:
    """Where the model errs, which algorithm it resembles, and its simplest failing sums."""
    found = carrylens.mistakes(run, step=step, device=device)
    if as_json:
        names = ["cases", "look_back", "scoring", "simplest"]
        print_json({name: records(getattr(found, name)) for name in names})
        return
    print(
        "Digits right, teacher-forced. A near miss has the Sum9 columns of its depth, and no carry."
    )
    print_table(found.cases, percent=["accuracy", "low", "high"])
    print("\nAgainst the algorithm blind beyond depth k, on questions rich in Sum9 columns:")
    print_table(found.look_back, percent=["its_uniform_accuracy", "agreement", "explained"])
    print("\nDigits right after the true digits, and after the model's own:")
    print_table(found.scoring, percent=["teacher_forced", "free_running"])
    print("\nThe simplest failing sums found:")
    print_table(found.simplest)
