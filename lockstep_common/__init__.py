"""What neither path owns: settings, file formats, metrics and sample data. No TensorFlow."""

from lockstep_common.moved import forward_moved_modules

forward_moved_modules()
