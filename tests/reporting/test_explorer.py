"""The report's explorer in real Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import carrylens
from carrylens import Intervention
from carrylens.exchange.formats import completed
from carrylens.measurements.results import Group
from carrylens.model.config import weight_shapes
from carrylens.model.forward import LOGITS, generate, read
from carrylens.model.layout import Layout
from carrylens.reporting.page import write_report
from carrylens.runs.saving import save_model
from carrylens.studies.explored import explored_document


def page_of(run, folder, results):
    groups = [Group("model", run.config.digits, None, (results,))]
    write_report(folder / "report.html", [], groups, [], (), explored_document("model", run, 1))
    return folder / "report.html"


@pytest.fixture(scope="module")
def adder_page(adder_run, measure, results_of, tmp_path_factory):
    results = results_of("model", measure(adder_run, ["roles", "set_members"]))
    return page_of(adder_run, tmp_path_factory.mktemp("page"), results)


@pytest.mark.parametrize(
    ("layout", "hidden", "settings"),
    [
        ("standard", (2,), {}),
        (
            "reversed",
            (),
            {"layers": 2, "layer_norm": True, "activation": "gelu", "output_bias": True},
        ),
        ("quanta-maths", (1,), {"layers": 3, "activation": "gelu_tanh", "attention_bias": True}),
    ],
)
def test_its_logits_are_pythons(results_of, visit, tiny_run, layout, hidden, settings, tmp_path):
    layout = replace(Layout.parse(layout, 2), hidden_places=hidden)
    shape = {"layout": layout, "vocabulary": 13, "outputs": 13, "context": 10}
    config, rng = replace(tiny_run.config, **shape, **settings), np.random.default_rng(0)
    weights = {
        name: torch.tensor(rng.normal(0, 0.5, s)).float()
        for name, s in weight_shapes(config).items()
    }
    run = save_model(completed(config, weights), "noise", tmp_path / "run")
    layer = config.layers - 1
    members = pd.DataFrame(
        [(1, "UseSum9", layer, n) for n in (1, 5)], columns=["place", "task", "layer", "neuron"]
    )
    roles = pd.DataFrame(columns=["place", "layer", "head", "task", "column", "main"])
    page, question = (
        visit(
            page_of(run, tmp_path, results_of("model", {"roles": roles, "set_members": members}))
        ),
        carrylens.Questions.parse("57+68", 2),
    )
    off = [
        Intervention("z", [1], layer, config.places),
        Intervention("mlp.post", [1, 5], layer, [1]),
    ]
    for options, changes in [({}, []), ({"heads": [[layer, 1]], "tasks": ["UseSum9"]}, off)]:
        found = page.evaluate("options => explorer.run('57+68', options)", options)
        said, _ = generate(run.model(), question, changes)
        (expected,) = read(run.model(), question, [LOGITS], changes, answers=said)
        assert found["said"] == said[0].tolist()
        ours = torch.tensor([step["logits"] for step in found["steps"]])
        torch.testing.assert_close(ours, expected[0], atol=1e-4, rtol=1e-4)


def test_a_carry_can_be_switched_off_by_keyboard_alone(visit, adder_page):
    page = visit(adder_page)

    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.locator(selector).first.evaluate(
                "element => element === document.activeElement"
            ):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def status():
        return page.get_by_role("status").inner_text()

    tab_to("#explorer-question")
    page.keyboard.type("12345+1")
    assert "up to 3 digits" in status()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("157 + 45\n")
    assert status() == "The model answers 0202: right."
    assert page.locator("#explorer-sum .task td").all_inner_texts() == [
        "BaseAdd",
        "UseSum9",
        "UseForceCarry",
        "BaseAdd",
    ]
    tab_to("[name=place]:checked")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    assert page.locator("#explorer-heads tr").nth(2).inner_text().split()[2:] == [
        "ForceCarry",
        "-1",
        "100",
    ]
    tab_to("#explorer-heads tr:nth-child(3) input")
    page.keyboard.press("Space")
    assert "The carry is lost at place 1." in status()
    page.keyboard.press("Space")
    tab_to("#explorer-tasks tr:nth-child(3) input")
    page.keyboard.press("Space")
    assert status() == "The model answers 0102: wrong. The carry is lost at place 2."


def test_a_whole_report_fits_a_phone_and_moves_through_its_checkpoints(visit, tiny_study):
    page = visit(tiny_study.report)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.inner_text("#explorer-when").startswith("step 30,")
    page.focus("#explorer-step")
    page.keyboard.press("Home")
    assert page.inner_text("#explorer-when").startswith("step 0,")
    run = carrylens.load_run(tiny_study.path / "runs" / "quick-0")
    said = carrylens.ask(run, page.input_value("#explorer-question"), step=0).answer
    assert said in page.get_by_role("status").inner_text()
