"""The experiment on commits: the verdict on a change, and bisection."""
