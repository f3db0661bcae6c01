"""The one error that a user can mend."""


class MlxscoreError(Exception):
    """Its message gives the cause and the mend; the command line shows it without a traceback."""
