"""Run an experiment in full, and rewrite its stored table."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from irolib.experiments.catalogue import NAMES, get_experiment
from irolib.experiments.experiment import RESULTS
from irolib.experiments.storage import CACHE, check_writable, save_results
from irolib.experiments.sweep import run


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m irolib.experiments", description=__doc__
    )
    add = parser.add_argument
    add("name", choices=NAMES)
    add("--methods", nargs="+", help="only these methods (needs --out)")
    add("--seeds", nargs="+", type=int, help="these seeds (needs --out)")
    add("--preset", default="book", help="other named settings (needs --out)")
    add("--out", type=Path, help="write this CSV file instead of the stored table")
    add("--jobs", type=int, default=1, help="local processes; -1 for all cores")
    add("--cluster", metavar="ADDRESS", help="run on this Dask scheduler")
    add("--device", help="train on this torch device, such as cuda")
    add(
        "--cache",
        type=Path,
        default=CACHE,
        help="where finished runs wait, so that a sweep resumes (default: %(default)s)",
    )
    args = parser.parse_args(arguments)
    if (args.methods or args.seeds or args.preset != "book") and not args.out:
        parser.error(
            "the stored table holds the book's whole sweep: give --out FILE.csv"
        )
    if args.out and args.out.suffix != ".csv":
        parser.error("--out must end in .csv; its record goes beside it as .json")

    changes = {"device": args.device} if args.device else {}
    path = (args.out or RESULTS / f"{args.name}.csv").expanduser()
    try:
        for file in (path, path.with_suffix(".json")):
            check_writable(file, "name another file with --out")
        table = run(
            args.name,
            args.methods,
            args.seeds,
            preset=args.preset,
            settings=changes,
            cache=args.cache,
            jobs=args.jobs,
            cluster=args.cluster,
            progress=True,
        )
        save_results(
            path, table, get_experiment(args.name).settings(args.preset, changes)
        )
    except (ValueError, OSError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. The same command resumes from the finished runs.\n")
    print(f"Wrote {len(table)} rows to {path}")


if __name__ == "__main__":
    main()
