"""Draws the comparisons with peers as an SVG."""

from .rig import Figures

TITLES = {
    "none": ("proof: none", "nginx", "nginx as a plain proxy"),
    "token": ("proof: token", "nginx", "nginx as a plain proxy"),
    "sealed": ("sealed, with replay protection", "haproxy_jwt", "HAProxy checking one JWT"),
    "signed": ("proof: signed, with replay protection", "haproxy_two_jwts", "HAProxy checking a token and a proof"),
}


def draw(peers: Figures) -> str:
    costs = {name: figure["median"] for name, figure in peers["cpu_us"].items()}
    rows = [(title, costs[name], theirs, costs[peer]) for name, (title, peer, theirs) in TITLES.items()]
    scale = 380 / max(max(ours, theirs) for _, ours, _, theirs in rows)
    parts = ['<text x="16" y="26" font-weight="bold">CPU microseconds per request (median; shorter is better)</text>']
    for index, (title, ours, peer, theirs) in enumerate(rows):
        for offset, label, value, colour in [
            (0, f"attestgate, {title}", ours, "#1d8a63"),
            (20, peer, theirs, "#9aa4b5"),
        ]:
            top = 44 + index * 54 + offset
            parts += [
                f'<text x="330" y="{top + 13}" text-anchor="end">{label}</text>',
                f'<rect x="340" y="{top}" width="{value * scale:.0f}" height="17" fill="{colour}"/>',
                f'<text x="{346 + value * scale:.0f}" y="{top + 13}">{value:.1f}</text>',
            ]
    size = f'width="780" height="{48 + 54 * len(rows)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
