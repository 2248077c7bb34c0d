"""The errors that the tracker reports without a traceback."""


class UserError(Exception):
    """A command cannot go on, for a reason that the user can mend."""


class Skipped(Exception):
    """A case cannot run here."""


class Failed(Exception):
    """A case did not build, raised, crashed, hung or gave a wrong result."""
