"""The errors that the tracker reports without a traceback."""

# In the reason that is stored for each case of such a commit.
NOT_BUILT = "does not build"


class UserError(Exception):
    """A command cannot go on, for a reason that the user can mend."""


class Skipped(Exception):
    """A case cannot run here."""


class Failed(Exception):
    """A case did not build, raised, crashed, hung or gave a wrong result."""


class ClocksDiffer(Failed):
    """The GPU could be traced on one side and not on the other, so their figures do not compare."""
