"""Sphinx configuration. Pages are Markdown, and the built site loads no remote resources."""

project = html_title = "gensim-clinical"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4  # the same heading anchors as on GitHub
default_role = "code"  # docstrings mark code with single backticks

autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_typehints = "signature"
maximum_signature_line_length = 88
napoleon_google_docstring = False
napoleon_numpy_docstring = True
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_show_copyright = False


def skip_third_party_member(app, what, name, member, skip, options):
    """Exclude members inherited from gensim, Keras or scikit-learn."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if module.startswith("gensim_clinical") else True


def setup(app):
    app.connect("autodoc-skip-member", skip_third_party_member)
