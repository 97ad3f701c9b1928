"""A rank of a suite's job: `python -m tests.support.suite_worker FOLDER MODULE...`.

A case can keep files in the folder named by SUITE_FOLDER, which all ranks share.
"""

import faulthandler
import importlib
import json
import os
import sys
import traceback
from pathlib import Path

import hvdrun.numpy as hvd

CASE_DEADLINE = 120


def run_case(function):
    """Returns the traceback, or "". A failing rank ends the job so that no other waits for it."""
    try:
        function()
        hvd.allgather_object(None, name="end of case")
    except BaseException:  # pytest.fail and pytest.raises do not raise an Exception.
        failure = traceback.format_exc()
        print(failure, file=sys.stderr)  # The others may be waiting in something other than hvd.
        hvd.shutdown()
        hvd.init()
        return failure
    return ""


def main(folder, *module_names):
    faulthandler.enable()
    os.environ["SUITE_FOLDER"] = folder
    modules = [importlib.import_module(name) for name in module_names]
    hvd.init()
    failed = False
    with Path(folder, f"rank{hvd.rank()}.jsonl").open("w", buffering=1) as report:
        for module in modules:
            for name, function in list(vars(module).items()):
                case = f"{module.__name__.rpartition('.')[2]}.{name.removeprefix('case_')}"
                if name.startswith("case_"):
                    faulthandler.dump_traceback_later(CASE_DEADLINE, exit=True)
                    failure = run_case(function)
                    failed |= bool(failure)
                    print(json.dumps([case, failure]), file=report)
    faulthandler.cancel_dump_traceback_later()
    # The launcher stops the job at the first failing exit, so every report is written before it.
    hvd.barrier()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
