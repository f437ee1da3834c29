"""JupyterLab and the report, in a real browser."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import psutil
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

PANEL = "jupyterapp.shell.currentWidget"


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync window-size=1300,1000" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags.split(), f"user-data-dir={tmp_path / 'browser'}"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_script_timeout(900)
        yield opened


@pytest.fixture
def lab(job, tmp_path):
    """The address of a JupyterLab on this machine, with a place for a notebook's name."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    own = {"JUPYTER_TOKEN": token, "JUPYTER_CONFIG_DIR": str(tmp_path), "JUPYTER_PREFER_ENV_PATH": "1"}
    own["JUPYTER_RUNTIME_DIR"] = str(tmp_path / "runtime")
    root = shutil.copytree(job / "notebooks", tmp_path / "lab" / "notebooks").parent  # JupyterLab saves into its copy
    (root / "outputs").symlink_to(job / "outputs")
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=root, env=os.environ | own)
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.2)
    yield f"http://127.0.0.1:{port}/doc/tree/notebooks/{{}}.ipynb?token={token}"
    # Asked to stop, JupyterLab can hang while it closes its kernels. It holds nothing that is needed, so it is killed.
    kernels = psutil.Process(server.pid).children(recursive=True)
    server.kill()
    server.wait()
    for kernel in kernels:
        with contextlib.suppress(psutil.NoSuchProcess):
            kernel.kill()


def step_through(browser, address):
    """Shift-Enter on every cell. It returns the text of all outputs."""
    browser.get(address)
    ready = f"return window.jupyterapp && {PANEL}?.sessionContext?.session?.kernel?.status == 'idle'"
    WebDriverWait(browser, 180).until(lambda _: browser.execute_script(ready))
    browser.execute_script(f"{PANEL}.content.activeCellIndex = 0")
    for command in ["clear-all-cell-outputs"] + ["run-cell-and-select-next"] * browser.execute_script(
        f"return {PANEL}.model.cells.length"
    ):
        browser.execute_async_script(f"jupyterapp.commands.execute('notebook:{command}').then(() => arguments[0]())")
    cells = browser.execute_script(f"return {PANEL}.model.toJSON().cells")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output["output_type"] == "error"]
    return str(outputs)


def scroll_to_the_controls(browser):
    find = "widgets.findIndex(cell => cell.model.sharedModel.source.includes('viz.explore'))"
    browser.execute_script(f"const book = {PANEL}.content; book.scrollToItem(book.{find}, 'start')")


def said(browser):
    return browser.execute_script("return document.querySelector('.widget-html pre')?.textContent") or ""


def test_a_student_steps_through_notebook_03_and_uses_the_retrieval_box_and_the_reveal_control(browser, lab, tmp_path):
    assert "our model and the library" in step_through(browser, lab.format("03_dismultihate"))
    browser.execute_async_script(f"{PANEL}.context.save().then(() => arguments[0]())")
    step_through(browser, lab.format("07_case_study"))
    scroll_to_the_controls(browser)
    wait = WebDriverWait(browser, 120)

    def picture():
        return browser.execute_script("return document.querySelector('img.widget-image')?.src")

    first = wait.until(lambda _: picture())
    box = wait.until(lambda _: browser.find_element(By.CSS_SELECTOR, ".widget-text input"))
    box.send_keys(Keys.CONTROL + "a")
    box.send_keys("rocket", Keys.ENTER)
    second = wait.until(lambda _: picture() != first and picture())
    wait.until(lambda _: "puts 'rocket' into dimension 2" in said(browser) and "1 (coffee)" in said(browser))
    reveal = browser.find_element(By.CSS_SELECTOR, ".widget-checkbox input")
    assert reveal.is_selected()  # the demo set is harmless
    browser.save_screenshot(tmp_path / "revealed.png")
    reveal.click()
    wait.until(lambda _: picture() != second)
    browser.save_screenshot(tmp_path / "blurred.png")


def test_the_error_browser_goes_back_to_its_first_page(browser, lab, tmp_path):
    step_through(browser, lab.format("08_error_analysis"))
    scroll_to_the_controls(browser)
    wait = WebDriverWait(browser, 120)
    outcome, gold = map(Select, wait.until(lambda _: browser.find_elements(By.CSS_SELECTOR, ".widget-dropdown select")))
    next(option for option in outcome.options if option.text.startswith("right")).click()
    wait.until(lambda _: "page 1 of" in said(browser) and "page 1 of 1" not in said(browser))
    page = browser.find_element(By.CSS_SELECTOR, ".widget-readout")
    page.send_keys(Keys.CONTROL + "a")
    page.send_keys("5", Keys.ENTER)
    wait.until(lambda _: "page 5 of" in said(browser))
    gold.select_by_visible_text("teasing")
    wait.until(lambda _: "page 1 of" in said(browser) and said(browser).endswith("a"))
    browser.save_screenshot(tmp_path / "browser.png")


@pytest.mark.parametrize(("width", "height"), [(390, 844), (1280, 720)])
def test_the_reports_first_screen_shows_each_claim_with_its_verdict(browser, job, width, height):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get((job / "outputs" / "report.html").as_uri())
    claims = browser.find_element(By.CLASS_NAME, "claims")
    assert claims.rect["y"] + claims.rect["height"] < height and claims.rect["x"] + claims.rect["width"] <= width
    assert len(claims.find_elements(By.CLASS_NAME, "verdict")) > 10
    uncaptioned = "return [...document.querySelectorAll('table, img')].filter(x => !x.closest('figure')).length"
    assert browser.execute_script(uncaptioned) == 0
    (picture := browser.find_element(By.TAG_NAME, "img")).click()
    assert picture.rect["width"] > 800
