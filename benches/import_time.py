"""Time `import scorebin` beyond NumPy, in fresh interpreters."""

import os
import statistics
import subprocess
import sys

CODE = (
    "import numpy, time; t = time.perf_counter(); import scorebin; print(time.perf_counter() - t)"
)

if __name__ == "__main__":
    # The first run compiles the bytecode, as installing does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    times = [float(subprocess.check_output([sys.executable, "-c", CODE])) for _ in range(22)][1:]
    print(f"import scorebin: {1e3 * statistics.median(times):.0f} ms, the median of {len(times)}")
