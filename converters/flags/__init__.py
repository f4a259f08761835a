"""Old command lines, launch scripts and flag definitions, rewritten for absl."""
