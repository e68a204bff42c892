"""Runs every benchmark, or those named on the command line, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

_HELPERS = ("generated", "timing")
NAMES = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if path.stem not in _HELPERS]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no such benchmark: {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; raise SystemExit(main())"], check=True)
