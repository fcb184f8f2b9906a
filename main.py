"""Sightline's entry point. With no command it opens the window."""

import gc
from multiprocessing import freeze_support


def main() -> None:
    freeze_support()  # In a frozen executable, child processes also start here.
    # torch allocates a million objects. The default thresholds rescan them often, which blocks every thread.
    gc.set_threshold(20_000, 5, 100)
    from app.cli.main import run_cli

    run_cli()


if __name__ == "__main__":
    main()
