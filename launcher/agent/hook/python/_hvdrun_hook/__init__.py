"""What hvdrun runs inside each Python process of a rank, on Python 3.8 and later.

Nothing here may raise, print or import a framework. At start-up, import only what Python has loaded
already or has built in, since every process of the job pays for it.
"""

import os

from . import debug, recorder_default, server, standby, world_watch

FOLDER = os.path.dirname(os.path.dirname(__file__))


def start() -> None:
    """Runs after any other sitecustomize, and before the script."""
    for step in (
        recorder_default.apply,
        debug.install,
        world_watch.install,
        standby.start,
        lambda: server.Server(FOLDER).start(),
    ):
        try:
            step()
        except Exception:
            pass
