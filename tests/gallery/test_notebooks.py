"""The notebook that the site offers for a lesson runs in Jupyter."""

import subprocess
import sys

import nbformat
from nbclient import NotebookClient

from gallery.catalogue import lessons


def test_a_lesson_runs_as_a_notebook(tmp_path):
    (lesson,) = [lesson for lesson in lessons() if lesson.name == "two-jars"]
    script = tmp_path / lesson.path.name
    script.write_bytes(lesson.path.read_bytes())
    convert = "from sphinx_gallery.notebook import python_to_jupyter_cli as main; main()"
    subprocess.run([sys.executable, "-c", convert, script], check=True)

    notebook = nbformat.read(script.with_suffix(".ipynb"), as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%matplotlib inline"))
    del notebook.cells[0]["id"]
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("27/91" in output.get("data", {}).get("text/markdown", "") for output in outputs)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_the_samplers_progress_is_not_shown_as_an_error(tmp_path):
    source = "import closedform as cf\nfrom models.beta_binomial import beta_binomial\n"
    source += "draws = cf.sample(beta_binomial(), random_seed=1)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    outputs = notebook.cells[0].outputs
    assert {output.name for output in outputs if output.output_type == "stream"} == {"stdout"}
    # The bar was there, and has been cleared.
    assert [output.data["text/html"] for output in outputs if "data" in output] == [""]


def test_a_figure_that_ends_a_cell_appears_once(tmp_path):
    setup = "%matplotlib inline\nimport closedform as cf\nfrom models.two_jars import two_jars\n"
    setup += "from closedform.plots import plot_posterior\npost = cf.exact(two_jars())"
    sources = [setup, "plot_posterior(post)", "figure = plot_posterior(post)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    for cell in notebook.cells[1:]:
        assert sum("image/png" in output.get("data", {}) for output in cell.outputs) == 1
