"""Errors that a user can cure. The command line prints them without a traceback."""


class RsmdaskError(Exception):
    """Its message names the cause and the cure, in one or two lines."""


class InputError(RsmdaskError, ValueError):
    """An argument, a file or a data set cannot be used as it is."""


class DamagedStoreError(RsmdaskError):
    """A file of a store is missing, or differs from what was written."""


class ClusterError(RsmdaskError):
    """The cluster cannot do the work."""


class ReadyToDetach(BaseException):
    """No error: the command unwinds, so that the SLURM job that it becomes finds no lock."""


class Detached(SystemExit):
    """No error: this process ends, because the command now runs as a SLURM job."""

    def __init__(self, job: str, output: str, log: str) -> None:
        super().__init__(0)
        self.job, self.output, self.log = job, output, log
