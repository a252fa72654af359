import os
import sys
import time
from pathlib import Path

from . import cars, landmarks, patches, stationary

EXPERIMENTS = {module.__name__.split(".")[-1]: module for module in (landmarks, cars, patches, stationary)}

if __name__ == "__main__":
    if not os.environ.get("FASTCF_DATA") or not set(sys.argv[1:]) <= set(EXPERIMENTS):
        sys.exit(f"Set FASTCF_DATA (see docs/experiments.md). Arguments may be any of: {', '.join(EXPERIMENTS)}")
    for name in sys.argv[1:] or EXPERIMENTS:
        start = time.perf_counter()
        EXPERIMENTS[name].run(Path(os.environ["FASTCF_DATA"]))
        print(f"{name} took {time.perf_counter() - start:.0f} s\n", flush=True)
