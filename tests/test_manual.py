"""The README, the docs and the examples, run as they are written."""

import ast
import re
import runpy
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from media import faces, scene, write_video

import sfdl_dask
from sfdl_dask import baselines
from sfdl_dask.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page, language):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info == language]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_readme_leads_from_videos_to_a_report(sfdl, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for name, frames in zip(("ann", "bob", "cleo"), faces(), strict=False):
        scenes = [scene((face, 12, 12, 96), size=(120, 120)) for face in frames]
        write_video(Path("videos", name, "kitchen.mov"), scenes[:4])
        write_video(Path("videos", name, "garden.mov"), scenes[4:8])
    write_video(Path("unknown.mp4"), scenes[8:])

    printed = {}
    for line in "".join(blocks(ROOT / "README.md", "sh")).splitlines():
        if not line.startswith("python3 -m venv"):
            program, *args = shlex.split(line, comments=True)
            ran = sfdl(*args)
            assert (program, ran.status) == ("sfdl", 0), ran.err
            printed[args[0]] = ran.out
    assert "6 sets of 3 subjects" in printed["ingest"]
    assert "cleo" in printed["identify"]
    assert "Accuracy: 100.00" in printed["evaluate"]
    assert Path("crops.png").exists() and "msm" in Path("report.html").read_text()
    assert set(sfdl_dask.open_results("results")["status"].values) == {"done"}

    (code,) = blocks(ROOT / "README.md", "python")
    exec(code, {})
    assert capsys.readouterr().out == "['cleo']\n"


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples_run_and_recognise_people(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]) > 75
    assert not list(tmp_path.iterdir())


def test_examples_and_docs_import_public_names_only():
    codes = [path.read_text() for path in EXAMPLES]
    codes += [code for page in PAGES for code in blocks(page, "python")]
    public = {"sfdl_dask": sfdl_dask.__all__, "sfdl_dask.baselines": baselines.__all__}
    imports = re.findall(r"from (sfdl_dask\S*) import ([\w, ]+)", "\n".join(codes))
    assert len(imports) > len(EXAMPLES)
    for module, names in imports:
        assert set(re.findall(r"\w+", names)) <= set(public.get(module, ())), module


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_resolve(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    for link in (urlsplit(t.attrGet("href") or t.attrGet("src") or "x:") for t in inline):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.geturl()
            assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text()
    names = [*sfdl_dask.__all__, *baselines.__all__, *(f"sfdl {name}" for name in COMMANDS)]
    assert [name for name in names if not re.search(rf"`{name}\b", page)] == []


def test_type_checkers_see_the_public_names():
    stub = ast.parse(Path(sfdl_dask.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    homes = {alias.asname: f"sfdl_dask.{node.module}" for node in imports for alias in node.names}
    assert homes == {name: getattr(sfdl_dask, name).__module__ for name in sfdl_dask.__all__}
