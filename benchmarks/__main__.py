"""Time every command, and then each part beside its peer. Run it on an otherwise idle machine."""

import os
import subprocess
import sys

TIMED = (
    "commands",
    "solvers",
    "decisions scip growth",
    "sweeps",
    "stages speed",
    "fits",
    "estimates",
    "simulation speed",
    "reading speed",
    "units speed",
    "units matching",
    "mixtures",
)


def main() -> None:
    # A process each, so that no benchmark inherits another's memory or imports.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    failed = []
    for benchmark in TIMED:
        module, *arguments = benchmark.split()
        print(f"\n## python -m benchmarks.{benchmark}\n", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
        if subprocess.run(command, env=environment).returncode:
            failed.append(benchmark)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
