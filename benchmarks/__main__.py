"""The command behind `make bench`."""

import argparse
import importlib
import os
import pkgutil
import re

from benchmarks import suites


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(names)}")
    parser.add_argument("--only", default="", metavar="REGEX", help="comparisons to run")
    parser.add_argument("--peers", default="", metavar="REGEX", help="peers to run")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--avx2", action="store_true", help="hold us, OpenBLAS and faiss to AVX2")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(names):
        parser.error(f"no suite is called {', '.join(unknown)}")

    # Before NumPy loads: these can pin BLAS, and so the peers, to slow kernels.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if options.avx2:
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
        os.environ.update(
            OPENBLAS_CORETYPE="Haswell", FAISS_OPT_LEVEL="avx2", FAISS_SIMD_LEVEL="AVX2"
        )
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(options.threads)
    from benchmarks.harness import describe_machine, run_all

    print(describe_machine(options.threads))
    for name in options.suites or names:
        found = importlib.import_module(f"benchmarks.suites.{name}").comparisons()
        chosen = [each for each in found if re.search(options.only, f"{each.group} {each.case}")]
        run_all(chosen, options.peers)


main()
