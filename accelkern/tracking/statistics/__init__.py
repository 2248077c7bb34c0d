"""Pure functions over arrays: verdicts on ratios, and the levels of a history."""
