"""Commands that bring other tools' models in, and hand ours over."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import carrylens
from carrylens.cli.options import Json, RunOut, RunPath, Step
from carrylens.cli.output import print_json, print_run


def import_run(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A .pth, .pt or .safetensors file, a folder of them, or hf://owner/repo.",
        ),
    ],
    out: RunOut,
    layout: Annotated[
        str | None,
        Option(
            metavar="SLOTS",
            help="standard (default), reversed-answer, reversed, quanta-maths, mingpt, or slots "
            "as in '12 a0 10 b0 11 c1 c0', where 12 is a start token.",
        ),
    ] = None,
    heads: Annotated[
        int | None, Option(metavar="N", help="Needed if neither weights nor config tell.")
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="relu, gelu or gelu_tanh.")
    ] = None,
    digits: Annotated[
        int | None,
        Option(metavar="N", help="For a named layout. Default: the most that the model can add."),
    ] = None,
    operation: Annotated[
        str | None,
        Option(metavar="NAME", help="add, subtract or mixed. Default: as its config says, or add."),
    ] = None,
    zero_token: Annotated[
        int, Option(metavar="ID", help="The token id of the digit 0; 1 to 9 follow.")
    ] = 0,
    sign_tokens: Annotated[
        tuple[int, int] | None,
        Option(metavar="ID ID", help="The token ids of + and -, for the slots op and sign."),
    ] = None,
    ignore_option: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="An option in its config that does not change what it computes. Repeatable.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a model of TransformerLens, Hugging Face's GPT-2, nanoGPT and others into a run."""
    run = carrylens.import_run(
        file,
        out=out,
        layout=layout,
        heads=heads,
        activation=activation,
        digits=digits,
        operation=operation,
        zero_token=zero_token,
        sign_tokens=sign_tokens,
        ignore_options=ignore_option or (),
    )
    print_run(run, as_json)


def export(
    run: RunPath,
    out: Annotated[Path, Option(metavar="FILE.safetensors", help="The file for the weights.")],
    step: Step = None,
    as_json: Json = False,
) -> None:
    """Save a run's weights under HookedTransformer's names, with its config beside them."""
    config = carrylens.export(run, out=out, step=step)
    if as_json:
        print_json({"weights": str(out), "config": str(config)})
    else:
        print(f"Weights: {out}\nConfig: {config}")
