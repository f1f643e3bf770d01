import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="package")
def browser():
    """The system's Chromium, or else the one that `make test` has Playwright install."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a run's report with all its charts drawn. At the end no page may have complained or fetched anything."""
    trouble, pages = [], []

    def call(run, width=1280, scripts=True, charts=True):
        """Drawing takes most of the time, so tests of text turn off `scripts`, and tests of the filter `charts`."""
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, java_script_enabled=scripts))
        if not charts:
            page.add_init_script("Object.defineProperty(window, 'Plotly', {get: () => ({newPlot() {}}), set() {}})")
        address = (tmp_path / run / "report.html").as_uri()
        page.on("console", lambda message: message.type in ("error", "warning") and trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: trouble.append(dialog.dismiss() or "a dialog"))
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        if not (scripts and charts):
            return page
        for closed in page.locator("details:not([open]) summary").element_handles():
            closed.click()
        page.locator("body[data-drawn=true]:not(:has(.plot:empty))").wait_for()
        return page

    yield call
    for page in pages:
        page.close()
    assert not trouble
