import base64
import io
import json
import os
import re
import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from report_helpers import Document, read, rendered, store_of
from scripted_methods import SCRIPTED, people

from sfdl_dask import SFDL, InputError, simulate, sweep, write_report
from sfdl_dask.cli.output import printable
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.report.tables.text import markdown_text

NAMES = [
    "<b>Zoë</b> & <i>co",
    '"><img src=x>',
    "=1+1",
    r"\textbf{50%} $x_1^2$ #3 ~",
    "[a](b) | *c* `d`",
    "a--b {{ 7 }}",
]
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Every kind of section, with awkward names for the store, people, methods and a parameter."""
    folder = tmp_path_factory.mktemp("page")
    sets = people([4] * 10, spread=1.5)
    store = store_of(folder / "R&D_<1>.zarr", sets, departures=NAMES[:1], subjects=NAMES)
    methods = [{**SCRIPTED, "label": name, "set": {"pull": i / 10}} for i, name in enumerate(NAMES)]
    grid = {**SCRIPTED, "label": "grid", "grid": {"pull": [0.1, 0.9], "trouble": NAMES}}
    for config in (
        {"method": [*methods, grid], "n_folds": 2},
        {
            "method": methods[:2],
            "n_folds": 2,
            "noise": ["none", "ntt"],
            "max_frames": [2, "all"],
        },
        {"method": methods[:2], "protocol": "ytf"},
    ):
        sweep({"stores": [store], **config}, folder / "results")
    return folder / "results"


@pytest.fixture(scope="module")
def page(results):
    write_report(results, results.parent / "page.html")
    return results.parent / "page.html"


def images(document, kind):
    start = f"data:image/{kind};base64,"
    sources = (attributes["src"] for tag, attributes in document.tags if tag == "img")
    return [base64.b64decode(src.removeprefix(start)) for src in sources if src.startswith(start)]


def test_the_page_needs_no_other_file_and_shows_no_face(page):
    document = read(page)
    for tag, attributes in document.tags:
        assert tag not in ("script", "iframe", "object")
        assert attributes.get("src", "data:image/svg").startswith("data:image/svg")
        assert attributes.get("href", "#").startswith(("#", "data:"))
    links = {a["href"][1:] for tag, a in document.tags if tag == "a"}
    assert len(links) > 10 and links <= {attributes.get("id") for _, attributes in document.tags}
    assert str(page.parent) not in document.text


def test_names_stay_text_in_the_page_and_its_charts(page):
    document = read(page)
    assert "i" not in {tag for tag, _ in document.tags}
    shown = document.column("R&D_<1> (kfold): Time", "Method")
    assert sorted(shown) == sorted(NAMES)
    charts = [ElementTree.fromstring(svg) for svg in images(document, "svg+xml")]
    labels = {text for chart in charts for text in chart.itertext()}
    assert {"=1+1", "a--b {{ 7 }}", '"><img src=x>'} <= labels


def test_names_stay_text_in_markdown_and_csv(results, tmp_path):
    write_report(results, tmp_path / "out.md")
    document = read(tmp_path / "out.md")
    assert sorted(document.column("R&D_<1> (kfold): Time", "Method")) == sorted(NAMES)
    assert not {"a", "b", "i", "img", "code"} & {tag for tag, _ in document.tags}
    write_report(results, tmp_path / "out.csv")
    methods = set(pd.read_csv(tmp_path / "out.csv").method)
    assert methods == {"grid", "'=1+1", *NAMES} - {"=1+1"}


@given(st.text("\\`*_[]()<>|&#~$!:/@.;-aw1é \n", min_size=1).map(lambda text: f"x{text}x"))
def test_any_text_survives_a_markdown_table(text):
    document = Document()
    document.feed(rendered(f"| h |\n| --- |\n| {markdown_text(text)} |"))
    assert document.tables[""] == [["h"], [" ".join(printable(text).split())]]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_sets_the_names_as_they_are(results, tmp_path):
    write_report(results, tmp_path / "tables.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}\input{tables}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull \\hbox" not in done.stdout
    expected = r"\textbackslash{}textbf\{50\%\} \$x\_1\textasciicircum{}2\$ \#3 \textasciitilde{}"
    assert expected in (tmp_path / "tables.tex").read_text(encoding="utf-8")


MEASURE = """<body><script>
const found = {};
function measure(frame) {
  const page = frame.contentDocument;
  page.querySelectorAll("details").forEach(part => part.open = true);
  found[frame.width] = {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth),
    styled: frame.contentWindow.getComputedStyle(page.querySelector("td.number")).textAlign,
    heading: page.querySelector("h1").textContent,
  };
  document.title = JSON.stringify(found);
}
</script>"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_a_browser_shows_every_chart_and_never_scrolls_sideways(page, tmp_path):
    frames = (
        f'<iframe src="{page.as_uri()}" width={w} onload="measure(this)">' for w in (400, 1400)
    )
    (tmp_path / "measure.html").write_text(MEASURE + "".join(f"{f}</iframe>" for f in frames))
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        BROWSER, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-sync", "--disable-background-networking", "--disable-component-update",
        *["--no-sandbox"] * as_root,
        f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files", "--dump-dom",
        (tmp_path / "measure.html").as_uri(),
    ]  # fmt: skip
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(unescape(re.search("<title>(.*)</title>", shown)[1]))
    assert set(found) == {"400", "1400"}
    for view in found.values():
        assert view["overflow"] == 0 and view["styled"] == "right"
        assert len(view["images"]) > 4 and all(view["images"])
        assert view["heading"] == "Results on R&D_<1>"


@pytest.fixture
def heads(tmp_path):
    simulate(tmp_path / "heads.zarr", subjects=4, clips=2, frames=6, size=(12, 10), splits=1)
    method = {**SCRIPTED, "set": {"pull": 1.0}}
    return sweep({"stores": [tmp_path / "heads.zarr"], "method": [method]}, tmp_path / "results")


def test_faces_are_the_misidentified_sets_own(heads, tmp_path):
    out = tmp_path / "out.html"
    write_report(tmp_path / "results", out)
    assert not images(read(out), "png") and "shows faces" not in read(out).text
    write_report(tmp_path / "results", out, faces=True)
    document, sets = read(out), as_sets(tmp_path / "heads.zarr")
    wrong = heads.probe.values[heads["rank"].values > 1]
    assert "shows faces" in document.text
    assert {a["alt"] for t, a in document.tags if t == "img"} & set(sets.names) == set(wrong)
    first = np.array(Image.open(io.BytesIO(images(document, "png")[0])))
    np.testing.assert_array_equal(first, sets.take(sets.names == wrong[0]).read()[0][0])


def test_faces_come_only_from_the_data_that_was_tested(heads, tmp_path):
    results, out = tmp_path / "results", tmp_path / "out.html"
    moved = (tmp_path / "heads.zarr").rename(tmp_path / "moved.zarr")
    with pytest.raises(InputError, match="--store"):
        write_report(results, out, faces=True)
    simulate(tmp_path / "heads.zarr", subjects=4, clips=2, frames=6, size=(12, 10), seed=1)
    with pytest.raises(InputError, match="unchanged"):
        write_report(results, out, faces=True)
    write_report(results, out, faces=True, stores=moved)
    assert images(read(out), "png")


def test_atoms_are_drawn_from_a_model_of_pixels(heads, tmp_path):
    store, out = tmp_path / "heads.zarr", tmp_path / "out.html"
    small = {"n_atoms": 2, "n_components": 20, "max_iter": 0, "frame_size": (12, 10)}
    SFDL.paper(**small).fit(store).save(tmp_path / "pixels")
    write_report(tmp_path / "results", out, atoms=tmp_path / "pixels")
    atoms = [np.array(Image.open(io.BytesIO(png))) for png in images(read(out), "png")]
    assert np.shape(atoms) == (4 * 2, 12, 10)
    mean_face = np.concatenate(as_sets(store).read()[:2]).mean(axis=0)
    assert np.corrcoef(atoms[0].ravel(), mean_face.ravel())[0, 1] > 0.9

    SFDL.paper(**small).fit(people([2] * 3)).save(tmp_path / "features")
    with pytest.raises(InputError, match="no pictures"):
        write_report(tmp_path / "results", out, atoms=tmp_path / "features")
