"""`make bench`: measures what has changed, stores it in figures.json, and puts it into the manual."""

import argparse
import sys

from benchmarks import GROUPS, pages, running, store


def main() -> int:
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"by default all of: {' '.join(GROUPS)}")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="run no tool, and fail if a figure or a page is stale"
    )
    mode.add_argument("--again", action="store_true", help="also measure what has not changed")
    mode.add_argument("--pages", action="store_true", help="only put the stored figures into the manual")
    given = parser.parse_args()
    if unknown := [name for name in given.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}. Choose from: {' '.join(GROUPS)}")
    groups, faults = [] if given.pages else given.groups or GROUPS, []
    if given.check:
        for group in groups:
            faults += (found := list(running.stale(group)))
            print("\n".join(found) or f"{group} is current", flush=True)
        faults += (
            found := [
                f"{page.name} does not show the stored figures" for page, _ in pages.outdated(store.load())
            ]
        )
        print(*found, "Run make bench." if faults else "Every figure is of today's Verilog.", sep="\n")
        return int(bool(faults))
    try:
        for group in groups:
            print(f"\n{group}", flush=True)
            for figure in running.measured(group, again=given.again):
                print(f"  {running.line(figure)}", flush=True)
                faults += [f"{group}: {running.line(figure)}"] * (not figure.met)
    finally:
        with store.changing() as stored:
            for page, text in pages.outdated(stored):
                page.write_text(text)
    print(f"\n{len(faults)} figures miss their targets.", *faults, sep="\n")
    return int(bool(faults))


sys.exit(main())
