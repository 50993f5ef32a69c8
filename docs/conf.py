"""Sphinx's settings. `make docs` builds the README, docs/ and the notebooks into one site.

The pages are plain Markdown. A comment in a page of docs/reference marks where docstrings go.
"""

import argparse
import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from latex2mathml import converter
from sphinx.application import Sphinx

import fairjax
from fairjax.cli.parser import make_parser

project = "fairjax"
release = fairjax.__version__
copyright = "the fairjax authors"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_external_toc"]
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "notebooks/*.ipynb"]
external_toc_path = "docs/toc.yml"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` stores their outputs.
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "sphinx_book_theme"
html_theme_options = {"navbar_persistent": [], "use_download_button": False}
html_title = "fairjax"
html_math_renderer = "mathml"
html_show_sourcelink = False
html_static_path = ["static"]
html_css_files = ["site.css"]


def public_names() -> dict[str, list[str]]:
    """Reads each module's public names from the tables of api.md."""
    names: dict[str, list[str]] = {}
    module = None
    for line in Path(__file__).with_name("api.md").read_text("utf-8").splitlines():
        if not line.startswith("|"):
            module = None
            continue
        listed = re.findall(r"`([\w.]+)`", line.split("|")[1])
        if listed and listed[0].startswith("fairjax."):
            module = listed.pop(0)
        if module:
            names.setdefault(module, []).extend(listed)
    return names


def reference(module: str) -> str:
    """Writes the autodoc directives of a module's public names."""
    directives = []
    for name in public_names()[module]:
        path = f"{module}.{name}"
        thing = pkgutil.resolve_name(path)
        if inspect.isclass(thing):
            directives.append(f".. autoclass:: {path}\n   :members:")
        elif inspect.isroutine(thing) or hasattr(thing, "__wrapped__"):
            directives.append(f".. autofunction:: {path}")
        else:
            directives.append(f".. py:data:: {path}\n\n   {_about_value(thing)}")
    return "```{eval-rst}\n" + "\n\n".join(directives) + "\n```"


def _about_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"A dict with the keys {', '.join(f'`{key}`' for key in value)}."
    return f"The type `{value}`."


def commands() -> str:
    """Writes a section for each subcommand, with a table of its flags."""
    actions = make_parser()._actions
    (subparsers,) = (action for action in actions if isinstance(action, argparse._SubParsersAction))
    sections = []
    for name, parser in subparsers.choices.items():
        lines = ["| argument | meaning |", "| --- | --- |"]
        for action in parser._actions[1:]:
            usage = " ".join([*action.option_strings[:1], *filter(None, [action.metavar])])
            required = " Required." if action.required and action.option_strings else ""
            meaning = " ".join((action.help or "").split())
            lines.append(f"| `{usage.replace('|', ' or ')}` | {meaning}{required} |")
        example = f"```sh\n{parser.epilog.removeprefix('example: ')}\n```"
        sections += [f"## fairjax {name}", parser.description, example, "\n".join(lines)]
    return "\n\n".join(sections)


def _fill_in(app: Sphinx, page: str, source: list[str]) -> None:
    source[0] = re.sub(r"<!-- reference (\S+) -->", lambda mark: reference(mark[1]), source[0])
    source[0] = re.sub("<!-- commands -->", lambda _: commands(), source[0])


def _is_foreign(app: Sphinx, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """scikit-learn adds methods for routing metadata, which its own manual describes."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def _write_math(writer: Any, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script from elsewhere."""
    is_block = isinstance(node, nodes.math_block)
    math = converter.convert(node.astext(), display="block" if is_block else "inline")
    writer.body.append(f'<div class="equation">{math}</div>' if is_block else math)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("source-read", _fill_in)
    app.connect("autodoc-skip-member", _is_foreign)
    app.add_html_math_renderer("mathml", (_write_math, None), (_write_math, None))
