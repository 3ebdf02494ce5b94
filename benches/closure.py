"""The errors that scorebin quotes, against those that come true in known worlds.

python -m benches.closure [--runs N] [CASE ...]
"""

import argparse

from tests.analysis.truths import TUNED, UNTUNED, realised


def main() -> None:
    cases = TUNED | UNTUNED
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    print("| Case | Quoted | Workspace | Realised | Bias | Coverage |")
    print("| --- " * 6 + "|")
    for name in options.cases:
        found = realised(cases[name], range(options.first_seed, options.first_seed + options.runs))
        print(
            f"| {name} | {found.quoted:.3f} | {found.workspace:.3f} | {found.realised:.3f} "
            f"| {found.bias:.3f} ± {found.bias_error:.3f} | {found.coverage:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
