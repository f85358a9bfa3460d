"""Rewrite what stands between a page's `<!-- module.function argument -->` and `<!-- end -->` markers."""

import re
from pkgutil import resolve_name

from benchmarks import scaling

MARKED = re.compile(r"(<!-- (\w+\.\w+)(?: (\w+))? -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(rows):
    if not rows:
        return "Not measured.\n"
    headings = list({heading: None for row in rows for heading in row})
    body = [[row.get(heading, "") for heading in headings] for row in rows]
    lines = [headings, ["---"] * len(headings), *body]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def write(page, results):
    def table(match):
        opening, name, argument, closing = match.groups()
        rows = resolve_name(f"benchmarks.{name}")(results, *filter(None, [argument]))
        return opening + markdown(list(rows)) + closing

    page.write_text(MARKED.sub(table, page.read_text(encoding="utf-8")), encoding="utf-8")
    if "(contrast.png)" in page.read_text(encoding="utf-8") and results.records("contrast"):
        scaling.draw(results, page.with_name("contrast.png"))
