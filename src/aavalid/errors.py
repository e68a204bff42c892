"""Faults that a user can mend. Their messages name the cause and the way out, and never hold an ID or a secret."""


class AavalidError(Exception):
    """Shown to the user as a message, with no traceback."""


class SettingsError(AavalidError, ValueError):
    """A catalog, option or argument is wrong."""


class DataError(AavalidError, ValueError):
    """The data can't be read, or breaks a rule that the test relies on."""
