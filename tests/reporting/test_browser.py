"""The report in real Chromium. Skipped where there is none on the PATH."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

from carrylens.evidence import tables
from carrylens.reporting.charts.style import TASK_COLOURS

A4_TEXT_WIDTH = 688  # in pixels, between the page's margins
# Those of some elements that can be seen, and reach past the right edge or hide a part of theirs.
CUT_OFF = """(elements, edge) => elements
    .filter(e => e.checkVisibility())
    .filter(e => e.getBoundingClientRect().right > edge + 1 || e.scrollWidth > e.clientWidth + 1)
    .map(e => e.outerHTML.slice(0, 80))"""


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    page.wait_for_function("!document.querySelector('.packed-picture, .unpacking')")


def test_on_a_phone_nothing_is_cut_off_and_the_story_needs_no_scrolling(visit, two_recipes):
    page = visit(two_recipes.report)
    page.wait_for_function("!document.querySelector('.unpacking')")
    assert page.locator(".picture.narrow:visible").count() > 5
    assert page.eval_on_selector_all(".picture", CUT_OFF, 360) == []
    unfold(page)
    assert page.eval_on_selector_all(".worked, .plain, .plain td, article", CUT_OFF, 360) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.wait_for_selector(".picture.only.scrolls")  # a wide chart among the details says so


def test_in_print_every_chart_is_whole_and_on_white(visit, two_recipes):
    page = visit(two_recipes.report)
    page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
    page.wait_for_function("!document.querySelector('.unpacking')")
    page.emulate_media(media="print", color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    charts = page.locator("#recipe-2 figure > .chart")
    assert page.locator("#recipe-2 figure > .chart svg:visible").count() == charts.count() > 5
    assert page.eval_on_selector_all(".picture, .picture svg, .plain", CUT_OFF, A4_TEXT_WIDTH) == []
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details[open]").count() == 0


def test_in_the_dark_theme_all_charts_have_light_text_on_a_dark_ground(visit, two_recipes):
    page = visit(two_recipes.report)
    page.emulate_media(color_scheme="dark")
    unfold(page)

    def lightness(selector):
        fills = page.eval_on_selector_all(selector, "all => all.map(e => getComputedStyle(e).fill)")
        return [np.mean(list(map(int, re.findall(r"\d+", fill)))) for fill in set(fills)]

    assert max(lightness(".picture svg > rect")) < 40
    assert min(lightness(".picture text, .strip text")) > 150


def test_with_several_recipes_it_opens_on_one_that_adds_and_cards_unfold_their_charts(
    visit, two_recipes
):
    page = visit(two_recipes.report)
    page.set_viewport_size({"width": 1280, "height": 800})
    assert f"of the recipe {two_recipes.name}." in page.inner_text("header")
    assert "The model adds." in page.inner_text(".opening")
    chart = page.locator(".opening .picture.wide").bounding_box()
    assert chart["y"] + chart["height"] < 800

    card = page.locator("#forcecarry-neurons")
    assert card.inner_text().startswith("The paper says (§2.8)")
    assert f"In {two_recipes.name}:" in card.inner_text()
    assert card.locator(".part").first.locator("circle").count() == 2
    card.get_by_role("link", name="Chart").click()
    page.wait_for_selector("#chart-2-selectivity svg")


def test_a_chart_has_tooltips_and_can_be_downloaded_with_its_data(visit, two_recipes, tiny_group):
    page, curves = visit(two_recipes.report), tiny_group.runs[0][tables.CURVES]
    page.set_viewport_size({"width": 1280, "height": 800})
    figure, curve = page.locator("#chart-2-digit-loss"), curves[curves.curve == "place 1"]
    figure.scroll_into_view_if_needed()
    line = figure.locator(".wide [data-row*='|']").nth(1).bounding_box()
    page.mouse.move(line["x"] + line["width"] + 5, line["y"] + line["height"] / 2)
    told = dict(re.findall(r"(\w+): (.+)", page.wait_for_selector("#tooltip div").inner_text()))
    assert (told["curve"], float(told["step"])) == ("place 1", curve.step.iloc[-1])
    assert float(told["loss"]) == pytest.approx(curve.value.iloc[-1], rel=1e-3)

    def download(ending):
        with page.expect_download() as started:
            figure.get_by_role("button", name=ending).first.click()
        assert started.value.suggested_filename.endswith(f"digit-loss.{ending.lower()}")
        return started.value.path()

    data = pd.read_csv(download("CSV")).query("layer == 'curve' and curve == 'place 1'")
    assert data.loss.tolist() == pytest.approx(curve.value.tolist(), rel=1e-3)
    assert "place 1" in ElementTree.parse(download("SVG")).getroot().itertext()


@pytest.mark.parametrize("vision", ["protanopia", "deuteranopia", "tritanopia"])
def test_the_tasks_colours_stay_apart_for_colour_blind_readers(browser, vision):
    def closest(colours):
        page = browser.new_page(viewport={"width": 10, "height": 10 * len(colours)})
        page.context.new_cdp_session(page).send(
            "Emulation.setEmulatedVisionDeficiency", {"type": vision}
        )
        page.set_content(
            "<body style=margin:0>"
            + "".join(f"<div style='height:10px;background:{c}'></div>" for c in colours)
        )
        seen = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), float)[5::10, 5]
        page.close()
        return pdist(seen).min()

    # The control is a pair that this kind of vision is known to confuse.
    confused = ["#c06000", "#708800"] if vision != "tritanopia" else ["#00a0c0", "#00a8a0"]
    assert closest(confused) < 45 < closest(list(TASK_COLOURS.values()))
