"""Every stored format, and the branch on which results are shared."""
