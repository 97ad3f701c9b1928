"""Makes restarts quicker. launcher/agent/standby/standbys.h describes the agent's side.

import_watch   sees a rank's imports, and eases the garbage collector during them
record         the file in which a rank lists those imports for its standby
warm_up        repeats them in the standby, and waits for the next attempt
variables      which environment variables an import may have read
late_check     compares those with what the script really sets, once the standby is the rank
own_process    the streams and descriptors of a standby, and starting Python again
"""

import os


def start() -> None:
    """Returns at once in a rank. In a standby it returns once that has become the rank."""
    preloaded = []
    if "HVDRUN_STANDBY" in os.environ:
        try:
            from .warm_up import Standby

            preloaded = Standby().wait_for_turn()
        except BaseException as error:
            # Python would go on into the script, beside the running rank.
            try:
                os.write(2, os.fsencode(f"hvdrun: the standby has failed: {error!r}\n"))
            finally:
                os._exit(1)

    # The rank's children must not write to its record.
    record_path = os.environ.pop("HVDRUN_IMPORT_RECORD", None)
    is_restart = os.environ.get("HVDRUN_RESTART_COUNT", "0") != "0"
    if not record_path and not is_restart:
        return
    from .import_watch import ImportWatch
    from .record import Recorder, is_whole_command

    recorder = Recorder(record_path) if record_path and is_whole_command(record_path) else None
    for package in preloaded:
        package.hand_over(recorder)
    ImportWatch(recorder, eases_collector=is_restart).install()
