"""Print the JSON of `throughput.py` as a Markdown table, and draw it as an SVG bar plot."""

import argparse
import json
from html import escape
from pathlib import Path

NAMES = {"stillery": "Stillery", "daft": "Daft", "loader": "DataLoader", "openvino": "OpenVINO"}
# Mid tones, which keep their contrast on white and on black.
OURS, THEIRS, INK = "#2f81f7", "#8c959f", "#737b85"
WIDTH, LEFT, LONGEST_BAR, ROW, GAP = 720, 90, 380, 20, 14


def title(case):
    width, height = case["size"]
    place = f"S3 (+{case['latency_ms']} ms)" if case["latency_ms"] else "disk"
    return f"{case['files']:,} of {width}x{height} ({case['mean_bytes'] / 1e6:.2g} MB), {place}"


def machine(results):
    return f"{results['cores']} cores of {results['processor']}"


def table(results):
    cases = results["cases"]
    programs = [NAMES[program] for program in cases[0]["programs"]]

    def rows(header, cells):
        yield f"| {' | '.join(header)} |"
        yield "|---" * len(header) + "|"
        yield from (f"| {' | '.join([title(case), *cells(case)])} |" for case in cases)

    def speeds(case):
        for one in case["programs"].values():
            yield f"{one['per_second']:.1f} ({one['seconds']:.0f} s)"
        for ratio in (case["speed_up"], case["against_openvino"]):
            yield f"{ratio:.2f}x" if ratio else ""

    def cosines(case):
        for one in case["programs"].values():
            yield f"{one['mean_cosine']:.4f}, {one['first_percentile']:.4f}"

    versions = ", ".join(f"{name} {number}" for name, number in results["versions"].items())
    lines = [
        f"Pictures a second, from start to exit, on {machine(results)}.",
        f"Seed {results['seed']}; {results['model']}; {versions}.\n",
        *rows(["Pictures", *programs, "Against the faster float peer", "Against OpenVINO"], speeds),
        "\nCosine with the float32 model, on a sample: mean, 1st percentile.\n",
        *rows(["Pictures", *programs], cosines),
    ]
    return "\n".join(lines)


def plot(results):
    cases = results["cases"]
    fastest = max(one["per_second"] for case in cases for one in case["programs"].values())
    caption = f"Pictures a second, from start to exit, on {machine(results)}"
    shapes, y = [_text(0, ROW, caption)], ROW
    for case in cases:
        y += GAP + ROW
        shapes.append(_text(0, y, title(case), 'font-weight="600"'))
        for program, figures in case["programs"].items():
            y += ROW
            length, is_ours = LONGEST_BAR * figures["per_second"] / fastest, program == "stillery"
            label = f"{figures['per_second']:.1f}"
            if is_ours and case["speed_up"]:
                label += f" ({case['speed_up']:.2f}x the faster float peer)"
            shapes += [
                _text(LEFT - 8, y, NAMES[program], 'text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y - 12}" width="{length:.1f}" height="15" rx="2" '
                f'fill="{OURS if is_ours else THEIRS}"/>',
                _text(round(LEFT + length + 6), y, label),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y + GAP}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">'
    )
    return "\n".join([opening, f"<title>{escape(caption)}</title>", *shapes, "</svg>\n"])


def _text(x, y, words, style=""):
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE.json")
    parser.add_argument("--svg", type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    print(table(results))
    if options.svg:
        options.svg.write_text(plot(results))


if __name__ == "__main__":
    main()
