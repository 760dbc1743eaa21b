"""Installs a program from conda-forge into a folder, for the tests."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(package: str, folder: Path, platform: str, is_alone: bool) -> None:
    system = rattler.Platform(platform)
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        platforms=[system, rattler.Platform("noarch")],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if is_alone:
        records = [record for record in records if rattler.MatchSpec(package).matches(record)]
    await rattler.install(records, folder.absolute(), platform=system, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", help="a name, with a version if need be: nodejs=22")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--platform", default=str(rattler.Platform.current()), help="such as win-64")
    parser.add_argument("--alone", action="store_true", help="leave out what the package depends on")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.package, arguments.folder, arguments.platform, arguments.alone))
    # One of rattler's threads may still be calling into Python, and can crash it if it shuts down in the usual way.
    os._exit(0)


if __name__ == "__main__":
    main()
