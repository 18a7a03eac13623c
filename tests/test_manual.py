"""The README, the manual, the examples and the docstrings, run as they are written."""

import ast
import doctest
import inspect
import re
import runpy
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

import sfdl_dask
from sfdl_dask import baselines, open_results
from sfdl_dask.runtime.cluster.file import read_cluster_file

ROOT = Path(__file__).parents[1]
TUTORIALS = ROOT / "docs/tutorials"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/*.md")])
FILMING = ROOT / "examples/simulated_videos.py"
EXAMPLES = sorted(set(ROOT.glob("examples/*.py")) - {FILMING})
PUBLIC = {name: getattr(home, name) for home in (sfdl_dask, baselines) for name in home.__all__}


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    return [t for t in tokens(page) if t.type == "fence" and t.info in languages]


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture
def follow(sfdl, capsys, tmp_path, monkeypatch):
    """Do what a page says, in a new folder. Gives what each command, and "python", printed last.

    A block whose first line names a file is saved. Lines that contain one of `without` are not run.
    """
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")

    def run(page, without=()):
        printed = {}
        for block in blocks(page, "sh", "python", "toml"):
            if named := re.match(r"# (\w+\.\w+)\n", block.content):
                Path(named[1]).write_text(block.content, encoding="utf-8")
            elif block.info == "python":
                exec(block.content, {})
                printed["python"] = capsys.readouterr().out
            else:
                for line in block.content.splitlines():
                    program, *args = shlex.split(line, comments=True)
                    if program == "python":
                        runpy.run_path(*args, run_name="__main__")
                    elif not any(words in line for words in without):
                        ran = sfdl(*args)
                        assert (program, ran.status) == ("sfdl", 0), ran.err
                        printed[" ".join(args[:2])] = ran.out
        return printed

    return run


@pytest.fixture(params=["with networks", "without networks"])
def needs_a_network(request):
    """What marks the commands that cannot run here. The networks are not part of the project."""
    if request.param == "without networks":
        return ["staff.zarr"]
    request.getfixturevalue("networks")
    return []


def people_in(printed):
    return list(dict.fromkeys(re.findall(r"\b(ada|ben|cleo|dev)\b", printed)))


def test_the_readme_leads_from_videos_to_names(follow, needs_a_network):
    runpy.run_path(str(FILMING), run_name="__main__")
    printed = follow(ROOT / "README.md", without=["python3 -m venv", *needs_a_network])
    assert needs_a_network or people_in(printed["scan staff.zarr"]) == ["ada", "ben", "cleo"]
    assert "of 4 subjects" in printed["ingest videos"]
    assert float(re.search(r"Accuracy: ([\d.]+)", printed["evaluate faces.zarr"])[1]) > 75
    assert people_in(printed["identify model.zarr"]) == people_in(printed["python"]) == ["cleo"]


def test_drawn_faces_never_replace_the_readers_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("entrance.mp4").write_text("mine")
    with pytest.raises(SystemExit, match=r"entrance\.mp4 exists"):
        runpy.run_path(str(FILMING), run_name="__main__")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_first_tutorial_finds_who_appears_when(follow, needs_a_network):
    printed = follow(TUTORIALS / "find-people.md", without=needs_a_network)
    if not needs_a_network:
        (shown,) = blocks(TUTORIALS / "find-people.md", "text")
        rows, promised = (
            [line.split()[:4] for line in table.splitlines()]
            for table in (printed["scan staff.zarr"], shown.content)
        )
        assert rows == promised
        assert Path("seen.png").exists() and Path("seen.csv").exists()
    assert Path("crops.png").exists()
    assert people_in(printed["identify model.zarr"]) == ["cleo"]
    assert people_in(printed["scan model.zarr"]) == ["ada", "ben", "cleo"]
    assert people_in(printed["python"]) == ["ada", "ben", "cleo"]


def test_the_second_tutorial_compares_a_method_of_ones_own(follow):
    printed = follow(TUTORIALS / "experiment.md")
    assert "protocol honda" in printed["evaluate faces.zarr"]
    assert "IFDL" in Path("table3.html").read_text(encoding="utf-8")
    assert "NearestMean" in Path("comparison.tex").read_text(encoding="utf-8")
    cells = open_results("results")
    assert cells.sizes["cell"] == 6 and cells.accuracy.mean() > 0.5  # chance is 1/6


def test_the_third_tutorial_sweeps_on_workers(follow):
    printed = follow(TUTORIALS / "cluster.md", without=["--cluster"])  # tests/deploy has a Slurm
    assert read_cluster_file(Path("slurm.toml")).jobs == 4
    assert open_results("results", role="validation").sizes["cell"] == 16
    assert open_results("results").accuracy.mean() > 0.5  # chance is 1/6
    assert "Slowest cells" in printed["info results"] and "n_atoms" in printed["python"]
    assert "n_atoms" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples_run_and_recognise_people(script, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert float(re.search(r"([\d.]+)%", capsys.readouterr().out)[1]) > 75
    assert not list(tmp_path.iterdir())


def test_the_example_sweep_file_plans(sfdl, tmp_path):
    sfdl_dask.simulate(store := tmp_path / "faces.zarr", subjects=3, frames=4)
    ran = sfdl("sweep", ROOT / "examples/sweep.toml", tmp_path / "r", "--store", store, "--dry-run")
    assert ran.status == 0 and "Would fail" not in ran.out


def test_examples_and_docs_import_public_names_only():
    codes = [path.read_text(encoding="utf-8") for path in (*EXAMPLES, FILMING)]
    codes += [block.content for page in PAGES for block in blocks(page, "python")]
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


def test_pages_that_the_code_names_exist():
    patterns = ("sfdl_dask/**/*.py", "benchmarks/*.py", "examples/**/*.toml", "examples/*.py")
    files = [path for pattern in (*patterns, "deploy/*") for path in ROOT.glob(pattern)]
    named = {
        (path.name, page)
        for path in filter(Path.is_file, files)
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert named and [(name, page) for name, page in named if not (ROOT / page).exists()] == []


def public_members():
    """Public names, and the methods and properties of ours that their classes have, each once."""
    members = dict(PUBLIC)
    for owner in PUBLIC.values():
        for key, member in inspect.getmembers(owner) if inspect.isclass(owner) else ():
            function = getattr(member, "fget", getattr(member, "__func__", member))
            ours = inspect.isfunction(function) and function.__module__.startswith("sfdl_dask")
            if ours and not key.startswith("_"):
                members.setdefault(function.__qualname__, member)
    return members


def entries(docstring, section):
    """The names that a NumPy-style section lists, each with an indented explanation."""
    found = re.search(rf"^{section}\n-+\n(.*?)(?=\n\n\w+\n-+\n|\Z)", docstring, re.M | re.S)
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n {4}\S", found[1] if found else "", re.M)
    return {name.strip("* ") for head in heads for name in head.split(",")}


@pytest.mark.parametrize(("name", "member"), public_members().items(), ids=public_members())
def test_docstrings_explain_every_parameter_and_result(name, member):
    docstring = inspect.getdoc(member)
    assert docstring and not docstring.startswith(f"{name}(")  # a dataclass writes that itself
    if isinstance(member, property) or member is sfdl_dask.InputError:
        return
    signature = inspect.signature(member)
    section = "Attributes" if member is sfdl_dask.Sets else "Parameters"  # `as_sets` makes them
    assert entries(docstring, section) == set(signature.parameters) - {"self"}
    if not inspect.isclass(member) and signature.return_annotation is not None:
        assert re.search(r"^(Returns|Yields)\n-+\n", docstring, re.M)


MAIN = {"SFDL", "SDA", "ingest", "load_model", "identify", "verify", "scan", "evaluate", "sweep"}
WITH_EXAMPLES = {name for name, public in PUBLIC.items() if ">>>" in public.__doc__}


@pytest.mark.parametrize("name", sorted(MAIN | WITH_EXAMPLES))
def test_examples_in_docstrings_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = dict(vars(inspect.getmodule(PUBLIC[name])))
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def test_type_checkers_see_the_public_names():
    stub = ast.parse(Path(sfdl_dask.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    homes = {alias.asname: f"sfdl_dask.{node.module}" for node in imports for alias in node.names}
    assert homes == {name: getattr(sfdl_dask, name).__module__ for name in sfdl_dask.__all__}
