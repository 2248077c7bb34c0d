"""The one way from a commit or the working tree to a process that runs it."""
