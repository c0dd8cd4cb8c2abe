"""The `azem-agent` process. A service manager starts it with `-m`, however it was installed."""

import atexit
import gc
import sys
from types import SimpleNamespace
from typing import Any

_LONG_LIVED = frozenset({"serve", "tui", "mcp"})
# Libraries import these for features that the agent does not use, and they are slow to load.
_STAND_INS: dict[str, Any] = {
    # httpx loads a command line of its own where Pygments is installed. None counts as absent.
    "pygments": None,
    # TUF's default fetcher brings urllib3. The agent gives it one on httpx.
    "tuf.ngclient.urllib3_fetcher": SimpleNamespace(Urllib3Fetcher=object),
}


def run() -> None:
    if _LONG_LIVED.isdisjoint(sys.argv[1:2]):
        # A short command makes little garbage, so collecting it during imports only costs time.
        gc.set_threshold(200_000)
        for name, stand_in in _STAND_INS.items():
            sys.modules.setdefault(name, stand_in)
    atexit.register(gc.freeze)  # Skips the slow collection at exit.
    from azem_agent.cli import main

    main(prog_name="azem-agent")


if __name__ == "__main__":
    run()
