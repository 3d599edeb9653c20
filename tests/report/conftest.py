"""The report is driven in headless Chromium, on the screen of a small laptop."""

import shutil

import pytest

from daskfind import find
from tests.helpers import blob, noise, write_cube

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SHAPE = (60, 70, 90)
GALAXIES = {(15, 30, 20): 9, (45, 50, 66): 6, (45, 50, 73): 5, (45, 18, 60): 4, (15, 55, 70): 3}
"""The second and third are found as one source."""


@pytest.fixture(scope="package")
def cube(tmp_path_factory):
    data = noise(SHAPE) + sum(blob(SHAPE, at, peak=peak, channels=9, fwhm=5) for at, peak in GALAXIES.items())
    return write_cube(tmp_path_factory.mktemp("report") / "field.fits", data)


@pytest.fixture(scope="package")
def run(cube):
    run = find(cube, cube.parent / "deep")
    assert len(run.catalogue) == 4
    return run


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


class Report:
    """A page, with the questions that tests ask of it."""

    def __init__(self, page):
        self.page = page

    def show(self, run, fragment=""):
        self.page.goto(run.folder.product("report.html").as_uri() + fragment)
        return self.settled()

    def settled(self):
        self.page.wait_for_selector("#pictures[aria-busy=false]", state="attached")
        self.page.evaluate("new Promise(requestAnimationFrame)")
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        return self.settled()

    def text(self, id):
        return self.page.inner_text(f"#{id}")

    def column(self, name):
        names = [heading.split("\n")[0] for heading in self.page.locator("#head th").all_inner_texts()]
        return self.page.locator(f"#rows td:nth-child({names.index(name) + 1})").all_text_contents()

    def painted(self, selector):
        """Whether each canvas holds a drawing."""
        script = """canvases => canvases.map(c =>
            new Set(new Uint32Array(c.getContext("2d").getImageData(0, 0, c.width, c.height).data.buffer)).size > 20)"""
        return self.page.eval_on_selector_all(selector, script)

    def written(self, action):
        """The texts that are drawn on canvases in answer to an action."""
        self.page.evaluate("""() => {
            window.written = [];
            const { prototype } = CanvasRenderingContext2D;
            prototype.plain ??= prototype.fillText;
            prototype.fillText = function (text, ...rest) { written.push(text); this.plain(text, ...rest); };
        }""")
        action()
        return self.settled().page.evaluate("written")

    def module(self, name, expression, argument=None):
        """The value of an expression in which `m` is one of the page's modules."""
        return self.page.evaluate(
            f"async (argument) => {{ const m = await import('#{name}'); return {expression}; }}", argument
        )

    def export(self, path):
        with self.page.expect_download() as download:
            self.page.click("#export")
        download.value.save_as(path)
        return path


@pytest.fixture
def report(browser):
    """In a browser without marks. A message on the console, or a request for anything but a file, fails the test."""
    context, faults, requests = browser.new_context(viewport={"width": 1366, "height": 660}), [], []
    page = context.new_page()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))
    yield Report(page)
    context.close()
    assert not faults
    assert all(url.startswith(("file:", "data:")) for url in requests)
