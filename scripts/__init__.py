"""Scripts for those who work on accelkern. They are not installed."""
