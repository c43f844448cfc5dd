"""Sphinx's settings for ``make docs``. The source folder is the repository's root.

That way a link such as ``../notebooks/combine.ipynb`` works both in the repository and on the site.
"""

import logging

# The theme's colour schemes would otherwise turn on every library's INFO messages.
logging.basicConfig(level=logging.WARNING)

project = html_title = "bmc-ppl"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["docs/**", "notebooks/*.ipynb", "CHANGELOG.md"]

myst_heading_anchors = 4
nb_execution_mode = "off"

default_role = "code"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_google_docstring = False
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def skip_scikit_learn(app, what, name, member, skip, options):
    """Leave out the methods that every estimator inherits from scikit-learn."""
    return True if (getattr(member, "__module__", None) or "").startswith("sklearn") else None


def give_properties_no_type(app, what, name, member, options, lines):
    """Napoleon would read whatever comes before a colon in a property's first line as its type."""
    if what in ("attribute", "property") and lines and lines[0]:
        lines[0] = ": " + lines[0]


def setup(app):
    app.connect("autodoc-process-docstring", give_properties_no_type, priority=0)
    app.connect("autodoc-skip-member", skip_scikit_learn)
