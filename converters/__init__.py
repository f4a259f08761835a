"""The `lockstep` command: converting checkpoints, preparing data and comparing the paths."""

import lockstep_common  # noqa: F401  It keeps the module paths of earlier releases importable.
