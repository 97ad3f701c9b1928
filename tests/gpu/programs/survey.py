"""Writes the fields of hardware_jobs.Machine to the file that its argument names."""

import json
import os
import re
import sys
from pathlib import Path

import hvdrun.torch as hvd
import torch

FILE_NAMES = {"NCCL": "libnccl", "NVRTC": "libnvrtc", "RCCL": "librccl", "HIP": "libamdhip64"}


def loaded_libraries() -> dict[str, str]:
    maps = Path("/proc/self/maps").read_text()
    found = {name: re.search(rf"/\S+/{file}\.so\S*", maps) for name, file in FILE_NAMES.items()}
    variables = {f"HVDRUN_{name}_LIBRARY": path[0] for name, path in found.items() if path}
    return {name: os.environ.get(name, path) for name, path in variables.items()}


def main() -> None:
    if "DOUBLE_RUNTIME" in os.environ:
        gpus, name = 1 if os.environ.get("GPU_SHARED") else 3, "double"
    elif torch.cuda.is_available():
        gpus, name = torch.cuda.device_count(), torch.cuda.get_device_name()
    else:
        sys.exit("PyTorch sees no GPU here; `hvdrun check` may say why")
    machine = {
        "gpus": gpus,
        "name": f"{name}, PyTorch {torch.__version__}",
        "is_nvidia": not torch.version.hip,
        "library_version": hvd.nccl_built(),
        "libraries": loaded_libraries(),
    }
    Path(sys.argv[1]).write_text(json.dumps(machine))


if __name__ == "__main__":
    main()
