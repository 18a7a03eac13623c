"""The site: sphinx-build -W docs build/site. It needs the `docs` extra, and no network."""

from docutils import nodes
from sphinx.util.docutils import SphinxDirective
from typer import Context
from typer.main import get_command

from sfdl_dask import __version__ as release  # noqa: F401
from sfdl_dask.cli.main import app

project = "sfdl_dask"
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
add_module_names = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseException,tuple"}
napoleon_use_ivar = True
napoleon_use_rtype = False


class Commands(SphinxDirective):
    """A section for each command, with its `--help`."""

    def run(self):
        root = Context(get_command(app), info_name="sfdl", terminal_width=90)
        sections = []
        for name, command in root.command.commands.items():
            text = command.get_help(Context(command, root, name))
            title, block = nodes.title(text=f"sfdl {name}"), nodes.literal_block(text, text)
            block["language"] = "text"
            sections.append(nodes.section("", title, block, ids=[f"sfdl-{name}"]))
        return sections


def skip_scikit_learn(app, what, name, member, skip, options):
    """Its methods, such as `set_fit_request`, have docstrings that link into its own site."""
    return skip or (getattr(member, "__module__", None) or "").startswith("sklearn")


def offer_outside_pages(app, name, source):
    """A page outside docs/ becomes a download, as the examples do."""
    source[0] = source[0].replace("](../benchmarks/", "](path:../benchmarks/")


def setup(sphinx):
    sphinx.add_directive("commands", Commands)
    sphinx.connect("autodoc-skip-member", skip_scikit_learn)
    sphinx.connect("source-read", offer_outside_pages)
