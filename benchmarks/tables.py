"""Figures into the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def milliseconds(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def markdown(header, rows):
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [header, ["---"] * len(header), *rows])


def publish(section, text):
    """Replace what stands between <!-- section --> and <!-- end --> in the page that has that section."""
    pattern = re.compile(rf"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    (page,) = (page for page in DOCS.glob("*.md") if pattern.search(page.read_text("utf-8")))
    page.write_text(pattern.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text("utf-8")), "utf-8")
