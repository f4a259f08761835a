"""Chooses the CPU kernels of convolutions. TensorFlow reads the choice when it is imported."""

import os
import platform
from pathlib import Path

ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


def use_onednn_where_it_is_quick() -> None:
    """Without AVX-512, oneDNN takes a hundred times as long over a batch of one."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault(ONEDNN, "1" if _has_avx512() else "0")


def _has_avx512() -> bool:
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if limit.startswith(("SSE", "AVX")) and not limit.startswith(("AVX512", "AVX10")):
        return False
    description = Path("/proc/cpuinfo")
    return description.exists() and "avx512bw" in description.read_text()
