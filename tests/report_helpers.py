"""Small stores and results for the report's tests, and a reader of what it writes."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

from markdown_it import MarkdownIt

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.ingest.arrays.frames import Array
from sfdl_dask.data.ingest.clips import Clip, Found
from sfdl_dask.data.ingest.writer import write_store
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.evaluation.results.folder import ResultsFolder
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.plan import Plan


def store_of(path, sets, protocol=None, departures=(), subjects=None):
    """`protocol` makes the store claim to be that data set. `subjects` renames the people."""
    names = dict(zip(sorted(set(sets.subjects)), subjects or (), strict=False))
    clips = [
        Clip(f"set{i}", names.get(subject, str(subject)), "test", Array(frames), str(kind))
        for i, (frames, subject, kind) in enumerate(
            zip(sets.read(), sets.subjects, sets.scenarios, strict=True)
        )
    ]
    experiment = Experiment(protocol, departures=list(departures))
    found = Found("test", clips, experiment=lambda *_: experiment)
    write_store(str(path), found, Recipe(), replaces=None)
    return path


def plan_only(config, results, stores=None):
    """Results in which no cell of this sweep has run yet."""
    groups = Plan.of(read_config(config, stores)).groups
    ResultsFolder(results).save_plan(f"unrun{len(groups)}", {"started": "3000", "groups": groups})


@dataclass
class Document(HTMLParser):
    """`tables` maps each table's title to its rows, the header first."""

    tags: list = field(default_factory=list)
    tables: dict = field(default_factory=dict)
    text: str = ""

    def __post_init__(self):
        super().__init__()
        self._heading, self._inside, self._rows = "", None, []

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "table":
            self._rows = self.tables[dict(attrs).get("aria-label", self._heading)] = []
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("td", "th"):
            self._rows[-1].append("")
        elif tag == "h2":
            self._heading = ""
        if tag in ("td", "th", "h2"):
            self._inside = tag

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._rows[-1][-1] = " ".join(self._rows[-1][-1].split())
        if tag == self._inside:
            self._inside = None

    def handle_data(self, data):
        self.text += data
        if self._inside == "h2":
            self._heading += data
        elif self._inside:
            self._rows[-1][-1] += data

    def column(self, table, heading):
        header, *rows = self.tables[table]
        return [row[header.index(heading)] for row in rows]


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def read(path):
    document, content = Document(), path.read_text(encoding="utf-8")
    document.feed(rendered(content) if path.suffix == ".md" else content)
    return document
