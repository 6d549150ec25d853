"""Read a user's options for sbatch, as sbatch would."""

import re
from collections.abc import Iterable, Sequence

# With these, sbatch makes several jobs or none, runs another script, or does not give the job's id.
_REFUSED = ("array", "help", "quiet", "test-only", "usage", "version", "wait", "wrap")
_REFUSED_LETTER = re.compile(r"-[HOsv]*[ahQVW]")  # also behind letters that take no value


def first_refused(options: Sequence[str]) -> str | None:
    """The first option whose jobs rsmdask could not follow."""
    for before, option in zip(["", *options], options, strict=False):
        if not option.startswith("-") and (not before.startswith("-") or "=" in before):
            return option  # it is no option's value, so sbatch would take it for the script
        name = _long_name(option)
        if name and any(refused.startswith(name) for refused in _REFUSED):  # it may be shortened
            return option
        if option == ":" or _REFUSED_LETTER.match(option):  # a colon joins two jobs
            return option
    return None


def sets_memory(options: Iterable[str]) -> bool:
    """Whether the options ask for memory, in any of sbatch's ways."""
    return any(name == "mem" or name.startswith("mem-per-") for name in map(_long_name, options))


def _long_name(option: str) -> str:
    return option[2:].partition("=")[0] if option.startswith("--") else ""
