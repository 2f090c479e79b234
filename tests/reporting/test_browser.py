"""The report in real Chromium. Skipped where there is none on the PATH."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

from carrylens.reporting.style import TASK_COLOURS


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
