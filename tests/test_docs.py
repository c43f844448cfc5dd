"""The examples in the README and the manual run. Those fenced as ``py``, and not ``python``, are left out."""

import doctest
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
import rich

import bmc_ppl

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (bmc_ppl, bmc_ppl.models, bmc_ppl.inference)
    for name in package.__all__
    if not inspect.ismodule(getattr(package, name))
}


def title(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=title)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "docs" / "penguins.csv", tmp_path)
    names = {}
    exec("\n".join(examples(page)), names)
    assert {"bmc", "inference", "models"} & set(names)


@pytest.mark.parametrize("page", PAGES, ids=title)
def test_links_lead_somewhere(page):
    """This covers the README too, which ``make docs`` does not read."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], path


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_with_clean_output(path):
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not re.search(r'site-packages|ipykernel_\d|"output_type": "error"', json.dumps(cells))


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples_run(name, monkeypatch):
    # On a busy machine a progress bar appears, and would count as an example's output.
    monkeypatch.setattr(rich.get_console(), "quiet", True)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    tests = doctest.DocTestFinder().find(
        PUBLIC[name], name, globs=vars(inspect.getmodule(PUBLIC[name])).copy()
    )
    assert PUBLIC[name].__doc__ and not sum(runner.run(test).failed for test in tests)
