"""The command line."""


def main() -> None:
    from gradharness.cli.app import run_app

    raise SystemExit(run_app())
