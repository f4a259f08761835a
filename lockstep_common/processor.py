"""Chooses the CPU kernels of convolutions. TensorFlow reads the choice when it is imported."""

import os
from pathlib import Path

ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
WIDEST_QUICK_KERNEL = 14


def onednn_setting() -> str:
    """Turns oneDNN off without AVX-512, where it takes a hundred times as long for one image."""
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    is_limited = limit.startswith(("SSE", "AVX")) and not limit.startswith(("AVX512", "AVX10"))
    description = Path("/proc/cpuinfo")
    has_avx512 = description.exists() and "avx512bw" in description.read_text()
    return "1" if has_avx512 and not is_limited else "0"
