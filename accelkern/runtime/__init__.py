"""What every kernel family shares: argument rules, CPU threads, compilation and launch."""
