"""Takes the measurements: turns, pairs of workers, and the machine that they run on."""
