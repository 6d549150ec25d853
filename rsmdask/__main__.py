"""The `rsmdask` command's process."""

import gc
import sys

INTERRUPTED_STATUS = 130


def main() -> None:
    try:
        import signal

        # SLURM and Kubernetes end a job with SIGTERM: stop as cleanly as for Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        gc.set_threshold(10_000)  # by default, a fifth of a short command goes to collections
        from rsmdask import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
    finally:
        gc.freeze()  # or Python would search every library for garbage on its way out


if __name__ == "__main__":
    main()
