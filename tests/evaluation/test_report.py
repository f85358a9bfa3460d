"""The page's content, and its behaviour in Chromium where that and Selenium are installed."""

import json
import os
import re
import shutil
import time
from xml.etree import ElementTree

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mclogit_dask import SoftmaxClassifier, diagnose, write_report
from mclogit_dask.evaluation import svg
from tests.evaluation.models import MARKS, X, fitted, y

MARKUP = ["</script><b>bold</b>", "<!-- a &amp; b", "<img src=x>", '"{quoted}" \\u003c', "卡车 \u2028 司机"]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("Chromium or its driver is absent")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in "headless", "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update":
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium does not start as root with its sandbox.
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def tables_in(path):
    text = re.search(r'id="tables">(.*?)</script>', path.read_text("utf-8"))[1]
    return {
        table["id"]: pd.DataFrame({column["name"]: column["values"] for column in table["columns"]})
        for table in json.loads(text)
    }


def find(browser, selector):
    return browser.find_element("css selector", selector)


def shown(browser, table, column):
    script = "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)"
    return browser.execute_script(script, f"#{table} td:nth-child({column})")


def test_the_page_holds_the_diagnosis_and_refers_to_nothing_else(path):
    found = diagnose(fitted("hierarchy"), X, y)
    write_report(found, path)
    page = path.read_text("utf-8")
    assert f"<dt>accuracy at level 2</dt><dd>{found.metrics['accuracy_level_2']:.1%}</dd>" in page
    assert page.count("<svg") == 2
    assert not re.search(r'src=|url\(|https?:|href="[^#]', page)
    tables = tables_in(path)
    classes = tables["classes"].sort_values("label", ignore_index=True).drop(columns="missed")
    pd.testing.assert_frame_equal(classes, found.classes, atol=1e-4)
    pd.testing.assert_frame_equal(tables["confusions"], found.confusions)
    assert tables["suspects"]["row"].tolist() == found.suspects["row"].tolist()


def test_the_plots_put_their_points_where_the_figures_are():
    by_confidence = np.zeros((3, 1500))
    by_confidence[:, 749] = 10, 5, 2
    by_confidence[:, 1499] = 10, 10, 10

    def dots(drawing):
        circles = ElementTree.fromstring(drawing).iter("circle")
        pixels = np.array([[float(circle.get("cx")), float(circle.get("cy"))] for circle in circles])
        return ((pixels - [svg.LEFT, svg.BOTTOM]) / [svg.RIGHT - svg.LEFT, svg.TOP - svg.BOTTOM]).round(2).tolist()

    assert dots(svg.reliability_svg(by_confidence)) == [[0.5, 0.2], [1, 1]]
    assert dots(svg.coverage_svg(by_confidence)) == [[0.5, 1], [1, 0]]
    assert ">60%</text>" in svg.coverage_svg(by_confidence)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda frame: dd.from_pandas(frame, npartitions=4, sort=False)])
def test_suspects_are_shown_with_their_own_cells(client, path, form):
    table = pd.DataFrame({"text": [f"row {i}" for i in range(len(y))], "long": "x" * 999}, index=np.arange(len(y)) % 7)
    found = diagnose(fitted("softmax"), X, y)
    write_report(found, path, table=form(table))
    suspects = tables_in(path)["suspects"]
    assert suspects["text"].tolist() == [f"row {i}" for i in found.suspects["row"]]
    assert set(suspects["long"]) == {"x" * 300 + "…"}
    with pytest.raises(ValueError, match="Pass the same rows"):
        write_report(found, path, table=form(table.head(10)))
    write_report(diagnose(fitted("softmax"), X, y, max_suspects=0), path, table=form(table))
    assert tables_in(path)["suspects"].empty


def test_several_labels_have_names_and_no_plots(path):
    found = diagnose(fitted("hinge", multilabel=True), X, MARKS)
    write_report(found, path, label_names=list("abcdefgh"))
    assert sorted(tables_in(path)["classes"]["label"]) == list("abcdefgh")
    assert "<svg" not in path.read_text("utf-8")
    with pytest.raises(ValueError, match="label_names must"):
        write_report(found, path, label_names=["a"])
    with pytest.raises(TypeError, match="what diagnose"):
        write_report(fitted("softmax"), path)


def test_text_stays_text_in_a_browser(browser, path):
    labels = np.array(MARKUP)[np.arange(len(X)) % len(MARKUP)]
    found = diagnose(SoftmaxClassifier().fit(X, labels), X, labels)
    write_report(found, path, title=MARKUP[0], table=pd.DataFrame({MARKUP[2]: labels}))
    browser.get(path.as_uri())
    assert browser.title == find(browser, "h1").text == MARKUP[0]
    assert sorted(shown(browser, "classes", 1)) == sorted(MARKUP)
    assert shown(browser, "suspects", 2) == found.suspects["label"].head(20).tolist()
    assert find(browser, "#suspects th:nth-child(2)").text == MARKUP[2]
    assert browser.find_elements("css selector", "img, td *, h1 *") == []
    assert browser.get_log("browser") == []


def test_thirty_thousand_classes_can_be_sorted_filtered_and_paged(browser, path):
    size = 30_000
    names = np.array([f"class {i}" for i in range(size)])
    model = SoftmaxClassifier.from_coefficients(9 * sp.eye_array(size), np.zeros(size), names)
    # Each row is predicted as one class of the first half, and labelled as one of the second.
    rows = sp.eye_array(size, format="csr")[: size // 2]
    write_report(diagnose(model, rows, names[size // 2 :]), path)
    assert path.stat().st_size < 3e6

    began = time.perf_counter()
    browser.get(path.as_uri())
    assert find(browser, "#classes output").text == "1–20 of 30,000"
    find(browser, "#classes th button").click()
    assert shown(browser, "classes", 1) == names[:20].tolist()
    find(browser, "#classes .next").click()
    assert shown(browser, "classes", 1) == names[20:40].tolist()
    find(browser, "#classes th button").click()
    assert shown(browser, "classes", 1)[0] == "class 29999"
    find(browser, "#classes th:nth-child(2) button").click()
    assert set(shown(browser, "classes", 2)) == {"0"}
    find(browser, "#classes input").send_keys("SS 2999")
    assert sorted(shown(browser, "classes", 1)) == sorted(["class 2999", *names[-10:]])
    assert not find(browser, "#classes .next").is_enabled()
    assert time.perf_counter() - began < 30
    assert len(browser.find_elements("css selector", "tr")) < 100
    assert browser.get_log("browser") == []
