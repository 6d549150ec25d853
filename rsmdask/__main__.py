"""The `rsmdask` command's process."""

import gc
import sys

INTERRUPTED_STATUS = 130


def main() -> None:
    try:
        import signal

        # SLURM and Kubernetes end a job with SIGTERM, and a closed terminal with SIGHUP. Stop as
        # cleanly as for Ctrl-C, unless the signal is to be ignored, as under nohup.
        for each in signal.Signals:
            if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
                signal.signal(each, signal.default_int_handler)
        # Windows would write a file or a pipe in a code page that lacks most names.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
        gc.set_threshold(10_000)  # by default, a fifth of a short command goes to collections
        from rsmdask import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
    finally:
        gc.freeze()  # or Python would search every library for garbage on its way out


if __name__ == "__main__":
    main()
