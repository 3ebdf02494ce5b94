"""Time each public call once, over a range of shapes, to find the slow corners.

python -m benches.sweep [TOPIC ...] [--shapes ROWSxCOLUMNSxBINS ...] [--only WORDS]
"""

import argparse
import importlib
import pkgutil
import time
from pathlib import Path

# A topic is a module with `SHAPES` and `calls(n_rows, n_columns, n_bins)`.
TOPICS = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if not module.name.startswith("_")
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--shapes", nargs="+", help="such as 1e5x3x8")
    parser.add_argument("--only", default="", help="the calls whose name has these words")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        parser.error(f"unknown topics: {', '.join(sorted(unknown))}")
    for name in options.topics or TOPICS:
        try:
            topic = importlib.import_module(f"benches.sweep.{name}")
        except ModuleNotFoundError as error:
            print(f"{name:15}skipped: {error}")
            continue
        for shape in options.shapes or topic.SHAPES:
            calls = topic.calls(*(int(float(size)) for size in shape.split("x")))
            for title in (title for title in calls if options.only in title):
                start = time.perf_counter()
                calls[title]()
                elapsed = time.perf_counter() - start
                print(f"{name:15}{shape:12}{title:36}{elapsed * 1e3:10.1f} ms", flush=True)


if __name__ == "__main__":
    main()
