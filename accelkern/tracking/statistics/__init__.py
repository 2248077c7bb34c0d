"""Pure functions over arrays: verdicts on ratios, and steps in a history."""
