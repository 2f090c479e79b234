"""Commands that look at one run or one file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import carrylens
from carrylens.cli.options import Column, Json, RunPath, Step, Task
from carrylens.cli.output import print_json, print_table, records

if TYPE_CHECKING:
    import pandas as pd


def evaluate(
    run: RunPath,
    questions: Annotated[int, Option(help="How many uniform questions.")] = 200_000,
    seed: Annotated[int, Option(min=0, help="Picks the questions.")] = 0,
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Accuracy on whole answers, at each place, and by carry depth."""
    scores = carrylens.evaluate(run, questions=questions, seed=seed, step=step)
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
    as_json: Json = False,
) -> None:
    """The model's answer to one sum, with the task that each digit needs."""
    said = carrylens.ask(run, question, step=step)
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


def neurons(
    run: RunPath,
    task: Task = None,
    column: Column = None,
    top: Annotated[int, Option(help="How many neurons for each method.")] = 8,
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Which neurons a task singles out: the paper's method beside the controlled one."""
    table = carrylens.neurons(run, task=task, column=column, top=top, step=step)
    if as_json:
        print_json({"neurons": records(table)})
        return
    names = table.neuron.astype(str)
    table["neurons"] = table.layer.astype(str) + "." + names if table.layer.any() else names
    sets = _labelled(table).groupby(["task", "column", "surround", "method"], sort=False)
    print("Selectivity on held-out questions: 1 is silent on matched controls, 0 just as active.")
    summary = sets.agg(selectivity=("set_selectivity", "first"), neurons=("neurons", " ".join))
    print_table(summary.reset_index())


def ablate(
    run: RunPath,
    task: Task = None,
    column: Column = None,
    ablation: Annotated[
        list[str] | None, Option(help="zero, mean or resample. Repeatable. Default: all three.")
    ] = None,
    size: Annotated[
        list[int] | None, Option(help="How many top neurons. Repeatable. Default: 1, 2, 4, ...")
    ] = None,
    head: Annotated[list[int] | None, Option(help="Remove this head instead. Repeatable.")] = None,
    neuron: Annotated[
        list[int] | None, Option(help="Remove this neuron instead. Repeatable.")
    ] = None,
    layer: Annotated[int, Option(help="The layer of --head and --neuron.")] = 0,
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Remove a task's neurons, or heads and neurons of your choice, and see if the carry goes."""
    table = carrylens.ablate(
        run,
        task=task,
        column=column,
        ablations=ablation or ("zero", "mean", "resample"),
        sizes=size,
        heads=head or (),
        neurons=neuron or (),
        layer=layer,
        step=step,
    )
    if as_json:
        print_json({"ablations": records(table)})
        return
    print("too_low: the carry is lost. damage: carry-free controls are wrong. Held-out questions.")
    if "best" in table and size is None:
        print("Each row is at the size that worked best; --size or --json gives the others.")
        table = table[table.best]
    table = _labelled(table).drop(columns=["best", "size", "count"], errors="ignore")
    shares = ["right", "too_low", "damage", "shallow_right"]
    print_table(table.dropna(axis="columns", how="all"), percent=shares)


def _labelled(table: "pd.DataFrame") -> "pd.DataFrame":
    return table.assign(column=table.column.astype(object).fillna("all"))
