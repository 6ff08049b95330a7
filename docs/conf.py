"""The site: lessons run by Sphinx-Gallery, the manual and the API reference. Needs no network."""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

from gallery.catalogue import COURSE, lessons

sys.path.insert(0, str(Path(__file__).parent))

project = "bayes-gallery"
release = installed_version(project)

extensions = [
    "lesson_pages",
    "manual_examples",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx-mathjax-offline",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"
napoleon_use_ivar = True
napoleon_use_rtype = False

sphinx_gallery_conf = {
    "examples_dirs": "../gallery",
    "gallery_dirs": "lessons",
    "filename_pattern": r"\.py$",
    "ignore_pattern": r"(__init__|catalogue)\.py$",
    "subsection_order": ExplicitOrder([f"../gallery/{folder}" for folder in COURSE]),
    "within_subsection_order": ExplicitOrder([lesson.path.name for lesson in lessons()]),
    # The value of a cell's last line is noise, unless it is made to be shown, as sliders are.
    "capture_repr": ("_repr_html_",),
    "first_notebook_cell": (
        "# This notebook needs the package bayes-gallery, which brings PyMC. To install it,\n"
        "# put the path of your copy of the repository in the next line, and remove the #.\n"
        "# %pip install path/to/bayes-gallery"
    ),
    # An unchanged script can give new output, because the library changes under it.
    "run_stale_examples": True,
    "thumbnail_size": (560, 280),
    "download_all_examples": False,
    "min_reported_time": float("inf"),
    "write_computation_times": False,
    "remove_config_comments": True,
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {
    "header_links_before_dropdown": 5,
    "secondary_sidebar_items": ["page-toc", "sg_download_links"],
}
# The figures have white backgrounds.
html_context = {"default_mode": "light"}
