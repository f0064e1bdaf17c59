"""Links, anchors, and the files and crates that the manual names."""

import json
import os
import re
import tomllib

from harness.tools import REPOSITORY
from manual.pages import PAGES, anchors, blocks, code_spans, links, source

SOURCE_FOLDERS = "conformance|console|docs|examples|gateway|packaging|plugins|scripts|src|tables-api|tests"


def destination(page, link):
    path, _, anchor = link.partition("#")
    return (os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page), anchor


def leads_somewhere(page, link):
    file, anchor = destination(page, link)
    return (REPOSITORY / file).exists() and (not anchor or anchor in anchors(file))


def test_a_broken_link_is_noticed():
    assert "docs/commits.md#merged-appends" in links("README.md")
    assert leads_somewhere("docs/clients/spark.md", "../commits.md#merged-appends")
    assert not leads_somewhere("docs/clients/spark.md", "../commits.md#merged-prepends")
    assert not leads_somewhere("docs/clients/spark.md", "commits.md")


def test_every_link_leads_to_a_file_and_a_heading():
    inner = [(page, link) for page in PAGES for link in links(page) if "://" not in link]
    assert [(page, link) for page, link in inner if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    linked = {destination("README.md", link)[0] for link in links("README.md")}
    assert {page for page in PAGES if not page.endswith("README.md")} - linked == set()


def test_the_named_scripts_and_source_files_exist():
    path = re.compile(rf"(?<![\w/.-])(?:scripts/[\w-]+|(?:{SOURCE_FOLDERS})/[\w/.-]+\.(?:py|rs|md|toml))")
    named = {
        (page, found)
        for page in PAGES
        for text in [*code_spans(page), *(block.text for block in blocks(page))]
        for found in path.findall(text)
        # That one is in a plugin's own project.
        if found != "src/lib.rs"
    }
    assert ("README.md", "scripts/start") in named
    assert sorted((page, file) for page, file in named if not (REPOSITORY / file).exists()) == []


def test_json_and_toml_examples_are_well_formed():
    parsers = {"json": json.loads, "toml": tomllib.loads}
    examples = [block for page in PAGES for block in blocks(page) if block.kind in parsers]
    assert examples
    for block in examples:
        assert parsers[block.kind](block.text), block.place


def test_the_architecture_has_each_crate_with_its_dependencies():
    actual = {}
    for pattern in ("gateway/*", "tables-api/*", "plugins/host"):
        for file in REPOSITORY.glob(f"{pattern}/Cargo.toml"):
            manifest = tomllib.loads(file.read_text())
            used = {name[8:] for name in manifest["dependencies"] if name.startswith("nunatak-")}
            actual[manifest["package"]["name"][8:]] = (str(file.parent.relative_to(REPOSITORY)), used)

    rows = re.findall(r"^\| `(.+)` \| `nunatak-(.+)` \|.+\|(.*)\|$", source("docs/design.md"), re.MULTILINE)
    assert {name: (folder, set(re.findall(r"[\w-]+", used))) for folder, name, used in rows} == actual
    assert set(re.findall(r"\[([\w-]+)\]", blocks("docs/design.md")[0].text)) == set(actual)
