"""The report in a real browser."""

import csv
import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import UTM, centres, write_tif
from selenium import webdriver

import zoo

FEATURE, ZONE = "<script>document.title='run'</script>", "=1+1"
FLAGS = [
    *["headless", "no-sandbox", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"],
    *["disable-background-networking", "disable-component-update", "disable-dev-shm-usage"],
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    bands = {name: random.uniform(0, 10, (30, 30)).astype("float32") for name in (FEATURE, "$b^$")}
    rows, columns = np.divmod(random.choice(900, 80, replace=False), 30)
    plots = centres(rows, columns).assign(
        agb=20 * bands[FEATURE][rows, columns] + random.uniform(0, 30, 80), kind=["<b>", "@x"] * 40
    )
    boxes = [shapely.box(500_000 + x, 5_299_100, 500_450 + x, 5_300_000) for x in (0, 450, 5000)]
    zones = geopandas.GeoDataFrame({"name": [ZONE, "<i>&amp;", "off"]}, geometry=boxes, crs=UTM)
    zones.to_file(folder / "zones.gpkg")
    return zoo.run(
        plots,
        target="agb",
        unit="Mg/ha <u>",
        crs=UTM,
        group="kind",
        rasters=write_tif(folder / "bands.tif", bands),
        zones=folder / "zones.gpkg",
        carbon_fraction=0.47,
        probability_sample=True,
        models="ols",
        effort="quick",
        out=folder / "study",
    )


@pytest.fixture(scope="module")
def browser(study):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("install chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    options.add_experimental_option(
        "mobileEmulation", {"deviceMetrics": {"width": 360, "height": 740}}
    )
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get((study.folder / "report.html").as_uri())
        yield browser


def test_it_loads_without_an_error_or_a_request(browser):
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
    urls = [each["request"]["url"] for each in sent if each["documentURL"] == browser.current_url]
    assert [url for url in urls if not url.startswith("data:")] == [browser.current_url]
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) >= 17 and all(widths)


def test_it_fits_a_phone_and_the_answer_comes_first(browser, study):
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    sizes = "[...document.querySelectorAll('p,li,td')].map(e => getComputedStyle(e).fontSize)"
    assert min(float(size[:-2]) for size in browser.execute_script(f"return {sizes}")) >= 14
    lead = browser.find_element("css selector", ".lead")
    assert lead.rect["y"] < 200
    assert float(lead.text.split()[0].replace(",", "")) == pytest.approx(
        study.summary["total"], 1e-3
    )


def test_users_text_stays_text_in_the_page(browser):
    text = browser.find_element("tag name", "body").text
    assert all(each in text for each in (FEATURE, ZONE, "<i>&amp;", "<b>", "Mg/ha <u>"))
    assert not browser.find_elements("css selector", "script, i, u")


def test_users_text_stays_text_in_a_spreadsheet(study):
    for path in study.folder.glob("*.csv"):
        cells = pd.Series([cell for row in csv.reader(path.open(encoding="utf-8")) for cell in row])
        words = cells[pd.to_numeric(cells, errors="coerce").isna()]
        assert not words.str.match(r"[=+@-]").any(), path.name
    assert pd.read_csv(study.folder / "totals.csv")["zone"][1] == f"'{ZONE}"
