from pathlib import Path

import pytest

from docs.manual_examples import run, script

PAGES = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
WITH_EXAMPLES = [page for page in PAGES if script(page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_the_examples_of_a_page_run(page):
    result = run(page)
    assert result.returncode == 0, result.stderr


def test_blocks_share_a_namespace_and_other_languages_are_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 6\n```\n\n```bash\nexit 1\n```\n\n```python\nprint(7 * x)\n```\n"
    )
    assert run(page).stdout == "42\n"


def test_a_failure_names_the_line_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n\n```python\nx = 0\n```\n\nWords.\n\n```python\n1 / x\n```\n")
    result = run(page)
    assert result.returncode == 1
    assert "line 10" in result.stderr and "ZeroDivisionError" in result.stderr
