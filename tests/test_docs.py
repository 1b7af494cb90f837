"""The examples, and the code in the README and the API page, do what they say."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from PIL import Image

from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.stem)
def test_an_example_learns_its_digits(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert float(re.findall(r"accuracy ([\d.]+)", capsys.readouterr().out)[-1]) > 0.85


@pytest.fixture
def _ada(photos):
    for name, photo in zip(("ada1", "ada2", "visitor"), photos["s5"], strict=False):
        Image.open(photo).save(f"{name}.jpg", quality=95)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.usefixtures("_ada")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_in_a_page_names_ada(page, capsys):
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out.startswith("ada 0.")


@pytest.mark.usefixtures("_ada")
def test_the_readmes_commands_name_ada(cli):
    lines = "\n".join(blocks("README.md", "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("bitface ")]
    ran = [cli(*command[1:]) for command in commands if not {"flash", "--device"} & set(command)]
    assert {each.status for each in ran} == {0}
    assert "visitor.jpg: ada" in ran[-1].out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    paths = [
        ROOT / path
        for path in re.findall(r"`((?:sw|hw|sim|tests|examples|benchmarks)/[\w./]+)`", text)
    ]
    assert [target for target in links + paths if not Path(target).exists()] == []
