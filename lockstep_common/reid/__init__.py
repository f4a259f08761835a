"""What both paths of `reid` share: flags, set-up rules, image sets and scoring."""
