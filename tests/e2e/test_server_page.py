"""The page at `/`, in headless Chromium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from serving import serve, wait_until

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script> &amp; <b>b</b>'

# The page offers no way to dictate an answer, so one is added to what it sends.
DICTATE = """
const [choice, send] = [[arguments[0]], window.fetch];
window.fetch = (path, options) => {
  const body = JSON.stringify({ ...JSON.parse(options.body), structured_outputs: { choice } });
  return send(path, { ...options, body });
};
"""


class Page:
    def __init__(self, browser, server):
        self.browser = browser
        browser.get(server.url)

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.all(selector)[-1].get_property("textContent")

    def fill(self, selector, text):
        (field,) = self.all(selector)
        field.clear()
        field.send_keys(text)

    def ask(self, text):
        done = len(self.all('[aria-busy="false"]'))
        self.fill("#message", text + Keys.ENTER)
        wait_until(lambda: len(self.all('[aria-busy="false"]')) > done)
        return self.text(".answer")


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1200,800"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture(scope="module")
def server(outrider, checkpoints):
    model = checkpoints / "llama"
    flags = ("--drafter", model, "--draft-policy", "chain", "--served-model-name", "<i>tiny</i>")
    with serve(outrider, model, *flags) as running:
        yield running


def test_shows_where_tokens_came_from(browser, server):
    page = Page(browser, server)
    page.fill("#max-tokens", "21")
    drafted = page.ask("Hello there")
    assert (
        drafted
        == server.chat(temperature=0, max_tokens=21)["choices"][0]["message"]["content"].lstrip()
    )
    assert (page.text("#tokens"), page.text("#per-round")) == ("21", "4.00")
    assert float(page.text("#speed")) > 0
    assert page.text('li[data-origin="drafter"] output') == "15"
    assert [bar.text.split() for bar in page.all("#positions > div")] == [
        ["100%", n] for n in "123"
    ]
    colours = {span.value_of_css_property("background-color") for span in page.all(".answer span")}
    assert len(colours) == 2

    page.all("#clear")[0].click()
    page.all("#speculate")[0].click()
    assert page.ask("Hello there") == drafted
    assert not page.all('.answer [data-origin="drafter"]')
    assert not browser.get_log("browser")
    hosts = browser.execute_script("return performance.getEntries().map((entry) => entry.name)")
    assert all(name.startswith(server.url) for name in hosts if "://" in name)


def test_markup_stays_text(browser, server):
    page = Page(browser, server)
    wait_until(lambda: page.text("#model") == "<i>tiny</i>")
    browser.execute_script(DICTATE, MARKUP)
    assert page.ask(MARKUP) == page.text(".user") == MARKUP
    assert browser.title == "outrider" and not page.all("main img, main script, main b, i")


def test_asks_for_a_key_and_shows_errors(browser, outrider, checkpoints):
    with serve(outrider, checkpoints / "llama", "--api-key", "k") as server:
        page = Page(browser, server)
        assert page.ask("Hi") == "" and "API key" in page.text(".error")
        page.fill("#key", "k")
        page.fill("#max-tokens", "0")
        assert page.ask("Hi") == "" and "max_tokens" in page.text(".error")
        page.fill("#max-tokens", "5")
        assert page.ask("Hi")


@pytest.mark.parametrize("path", ["/a/b", "/a/b/"])
def test_the_page_keeps_to_its_root_path(browser, outrider, checkpoints, path):
    flags = ("--root-path", "/a/b", "--served-model-name", "tiny")
    with serve(outrider, checkpoints / "llama", *flags) as server:
        browser.get(server.url + path)
        wait_until(lambda: browser.find_element(By.ID, "model").text == "tiny")
        asked = browser.execute_script("return performance.getEntriesByType('resource')[0].name")
        assert asked == server.url + "/a/b/v1/models"
