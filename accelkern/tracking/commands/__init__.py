"""The `accelkern` command."""
