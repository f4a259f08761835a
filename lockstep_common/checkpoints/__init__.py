"""What both kinds of checkpoint have in common: files, names, the record and the checks."""
