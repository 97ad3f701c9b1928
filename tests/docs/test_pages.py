"""The pages' links lead somewhere, and their command lines are ones that hvdrun takes."""

import re
import shlex
import subprocess

import pytest

from tests.support.jobs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PROGRAM = re.compile(r"python.*|build/.*|-m|\S+\.py")


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def launcher_commands():
    for page in PAGES:
        for language, block in FENCE.findall(page.read_text()):
            lines = block.replace("\\\n", " ").splitlines() if language == "sh" else []
            for line in lines:
                if re.match(r"(hvdrun|horovodrun) (?!status)", line):
                    yield pytest.param(
                        shlex.split(line, comments=True)[1:], id=f"{page.stem}: {line}"
                    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    text = re.sub(r"`[^`]*`", "code", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("words", list(launcher_commands()))
def test_a_command_has_known_flags_and_existing_examples(words, clean_env, tmp_path):
    assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))
    # --version must come before the program, or the job would start.
    program = next((i for i, word in enumerate(words) if PROGRAM.fullmatch(word)), None)
    if words[0] in ("attach", "logs", "stop"):
        subprocess.run(["hvdrun", *words, "--help"], env=clean_env, check=True, timeout=60)
        return
    command = ["hvdrun", *words[:program], "--version"]
    result = subprocess.run(
        command, env=clean_env, cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert re.fullmatch(r"[\d.]+\n", result.stdout), result.stderr
