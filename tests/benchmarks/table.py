"""The table of docs/performance.md: python tests/benchmarks/table.py [NAME ...]

It runs functions.py and commands.py on the usual and on the large inputs, and keeps what they print in
out/timings.json. With names, or patterns such as "abm *", it measures only those again.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

KEPT = Path("out/timings.json")
LINE = re.compile(r"(.+?) +first +([\d.]+) s, later +([\d.]+|–)(?: s)?, +([\d.]+) GB")
PREFIXES = {"functions.py": "", "commands.py": "abm "}


def measure(script, prefix, names, options):
    own = [name.removeprefix(prefix) for name in names if name.startswith("abm ") == bool(prefix)]
    if names and not own:
        return
    command = [sys.executable, Path(__file__).with_name(script), *options, *own]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", file=sys.stderr)
            if found := LINE.match(line):
                yield found[1] if found[1].startswith("import") else prefix + found[1], found.groups()[1:]


def rounded(figure):
    return figure if figure == "–" else f"{float(f'{float(figure):.2g}'):g}"


if __name__ == "__main__":
    KEPT.parent.mkdir(exist_ok=True)
    rows = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    for size, options in {"usual": [], "large": ["--large"]}.items():
        for script, prefix in PREFIXES.items():
            for name, figures in measure(script, prefix, sys.argv[1:], options):
                rows.setdefault(name, {})[size] = figures
                KEPT.write_text(json.dumps(rows))
    print("| | First, s | Later, s | GB | Ten times: first, s | Later, s | GB |\n" + "|---" * 7 + "|")
    for name, sizes in rows.items():
        cells = [rounded(figure) for size in ("usual", "large") for figure in sizes.get(size, "–––")]
        print(f"| {name} | {' | '.join(cells)} |")
