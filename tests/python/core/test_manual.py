import pytest

from manual import FIRST_README, PAGES, ROOT, WALKTHROUGHS, python_blocks, run_page

# test_walkthroughs.py runs the walk-throughs, and checks their results too.
WITH_PYTHON = [page for page in PAGES if python_blocks(page).strip() and page not in WALKTHROUGHS]


@pytest.mark.parametrize("page", [*WITH_PYTHON, FIRST_README], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_a_failing_example_is_reported_by_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nn = 0\n```\n```text\nnot code\n```\n  ```python\n  1 / n\n  ```\n")
    with pytest.raises(AssertionError, match=r"(?s)line 8.*ZeroDivisionError"):
        run_page(page, tmp_path)
    assert ROOT / "docs/python.md" in WITH_PYTHON
