"""The chart of docs/performance.md: memward beside each peer."""

from pathlib import Path

PANELS = [
    ("Pages of 20 memories a second", "memward", "PostGraphile", "postgraphile", "{:,.0f}"),
    (
        "Memories imported a second",
        "import a second, memward",
        "mem0",
        "import a second, mem0",
        "{:,.0f}",
    ),
    (
        "Hybrid search, median ms (less is better)",
        "median ms, memward",
        "mem0",
        "median ms, mem0",
        "{:.1f}",
    ),
]
"""A title, the name of memward's figure, the peer and the name of its figure, and their format."""
LEFT, BAR, PANEL = 110, 440, 88


def draw(figures: dict[str, float], file: Path) -> None:
    shapes = []
    for at, (title, ours, peer, theirs, form) in enumerate(PANELS):
        top, longest = at * PANEL + 26, max(figures[ours], figures[theirs])
        shapes.append(f'<text x="16" y="{top}" font-weight="bold">{title}</text>')
        bars = [("memward", figures[ours], "#2563eb"), (peer, figures[theirs], "#9ca3af")]
        for row, (name, value, colour) in enumerate(bars):
            y, width = top + 10 + row * 24, round(BAR * value / longest)
            shapes += [
                f'<text x="16" y="{y + 14}">{name}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{width}" height="18" fill="{colour}"/>',
                f'<text x="{LEFT + width + 8}" y="{y + 14}">{form.format(value)}</text>',
            ]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{len(PANELS) * PANEL + 8}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        "</svg>\n",
    ]
    file.write_text("\n".join(lines))
