"""Results in, static site out. Nothing here knows any kernel."""
