"""Real Chromium. Its tests are skipped where there is none on the PATH."""

import shutil

import pytest

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a page. Afterwards, it must have logged nothing and fetched nothing but itself."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda r: r.url.split("?")[0].endswith("report.html") or faults.append(r.url)
    )

    def go(path):
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert faults == []
