"""Checks the manual: `pages.py links`, `pages.py excerpts`, or `pages.py extract FOLDER`.

`extract` writes the C++ blocks as tutorial.cpp and snippets.cpp, which the build compiles.
docs/internals/development.md has the rules.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])
SOURCE_FOLDERS = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")} | {"scripts", "cmake"}
TUTORIAL = ROOT / "docs/guide/tutorial.md"
TUTORIAL_GAP = "  // The blocks below go here, in order.\n"
# Any other label is refused, so that no C++ escapes under a name such as `c++`.
OTHER_LANGUAGES = {"", "sh", "console", "cmake", "python"}

FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int  # Of its first line of code.
    label: str
    code: str

    def located(self) -> str:
        """The code, such that the compiler's messages point into the page."""
        return f'#line {self.line} "{self.page}"\n{self.code}'


def blocks() -> Iterator[Block]:
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for fence in FENCE.finditer(text):
            yield Block(page, text.count("\n", 0, fence.start(3)) + 1, fence[2], fence[3])


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def link_faults() -> Iterator[str]:
    for page in PAGES:
        text = re.sub(r"`[^`]*`", "code", prose(page))
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page}: {link} leads nowhere"
        for name in re.findall(r"`(\w+/[\w./*-]*)`", prose(page)):
            # A module is named without its extension, and NAME stands for any.
            pattern = name.replace("NAME", "*").rstrip("/*") + "*"
            if name.partition("/")[0] in SOURCE_FOLDERS and not any(ROOT.glob(pattern)):
                yield f"{page}: there is no {name}"
    contents = prose(ROOT / "README.md")
    for page in PAGES:
        if page.name != "README.md" and f"]({page.relative_to(ROOT)})" not in contents:
            yield f"README.md does not list {page}"


def excerpt_faults() -> Iterator[str]:
    for block in blocks():
        where = f"{block.page}:{block.line}"
        if block.label.startswith("cpp from "):
            source = ROOT / block.label.removeprefix("cpp from ")
            text = source.read_text(encoding="utf-8") if source.exists() else ""
            if "".join(block.code.split()) not in "".join(text.split()):
                yield f"{where}: this is not in {source}"
        elif block.label != "cpp" and block.label not in OTHER_LANGUAGES:
            yield f"{where}: nothing checks a block of '{block.label}'"


def tutorial(code: list[Block]) -> str:
    frame, *steps = code
    before, after = frame.located().split(TUTORIAL_GAP)
    return before + "".join(step.located() for step in steps) + after


def snippets(code: list[Block]) -> str:
    lines = ['#include "tests/docs/context.h"']
    lines += [include for block in code for include in INCLUDE.findall(block.code)]
    for i, block in enumerate(code):
        body = INCLUDE.sub("", block.located())
        if "int main(" in body:
            lines.append(f"namespace snippet_{i} {{\n{body.replace('int main(', 'void run(')}}}")
        else:
            lines.append(f"struct Snippet{i} : Context {{ void run(); }};")
            lines.append(f"void Snippet{i}::run() {{\n{body}}}")
    return "\n".join(lines) + "\n"


def extract(folder: Path) -> None:
    code = [block for block in blocks() if block.label == "cpp"]
    sources = {
        folder / "tutorial.cpp": tutorial([block for block in code if block.page == TUTORIAL]),
        folder / "snippets.cpp": snippets([block for block in code if block.page != TUTORIAL]),
    }
    for path, text in sources.items():
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1] == "extract":
        extract(Path(sys.argv[2]))
    else:
        faults = {"links": link_faults, "excerpts": excerpt_faults}[sys.argv[1]]
        sys.exit("\n".join(faults()) or None)
