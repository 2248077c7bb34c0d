"""What the `accelkern` commands do and print."""
