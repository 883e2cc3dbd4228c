"""Creates a conda environment with py-rattler: rattler_create.py PREFIX CHANNEL PACKAGE..."""

import asyncio
import sys

import rattler


async def create(prefix: str, channel: str, packages: list[str]) -> None:
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], packages, virtual_packages=host)
    await rattler.install(
        records, prefix, execute_link_scripts=True, show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2], sys.argv[3:]))
