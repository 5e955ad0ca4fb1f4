"""What the processor that numba compiles for can do, and the tile shape that follows."""

from typing import Any

import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features

config: Any = numba.config  # its settings are made at run time

_PROBE = """
define void @probe(ptr %integers, ptr %halves, ptr %floats) {
  %1 = load <64 x i8>, ptr %integers
  %2 = add <64 x i8> %1, splat (i8 3)
  store <64 x i8> %2, ptr %integers
  %3 = load <8 x half>, ptr %halves
  %4 = fpext <8 x half> %3 to <8 x float>
  store <8 x float> %4, ptr %floats
  ret void
}
"""


def _features() -> str:
    if config.CPU_FEATURES is not None:
        return config.CPU_FEATURES
    return "" if config.CPU_NAME else get_host_cpu_features()


def _probe_assembly() -> str:
    """Ask LLVM, since a processor's name implies features that no list spells out."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=config.CPU_NAME or binding.get_host_cpu_name(), features=_features()
    )
    return machine.emit_assembly(binding.parse_assembly(_PROBE))


_assembly = _probe_assembly()
_additions = "".join(line for line in _assembly.splitlines() if "vpaddb" in line)
_is_arm = binding.get_process_triple().startswith(("aarch64", "arm64"))

#: float32 values in one register.
LANES = 16 if "zmm" in _additions else 8 if "ymm" in _additions else 4
#: Rows in one tile: two registers of them.
TILE = 2 * LANES
#: Centres scored at once. Their accumulators take half the registers.
STEP = 8 if LANES == 16 or _is_arm else 4

CONVERTS_HALVES = _is_arm or "vcvtph2ps" in _assembly
MULTIPLIES_BYTES = LANES >= 8
HAS_VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _features().split(",")
#: Bytes run from -BYTE_LEVELS to BYTE_LEVELS. Without VNNI two products must fit in 16 bits.
BYTE_LEVELS = 127 if HAS_VNNI else 90
