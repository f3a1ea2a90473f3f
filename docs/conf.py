"""Sphinx's settings for `make docs`."""

from unswitch import __version__

project = "unswitch"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "literal"  # docstrings put names between single backticks
autodoc_typehints = "none"  # aliases such as ArrayLike would be spelled out at length
autodoc_member_order = "bysource"
autosummary_ignore_module_all = False
napoleon_custom_sections = [("Attributes", "params_style")]
templates_path = ["templates"]
exclude_patterns = ["templates"]
