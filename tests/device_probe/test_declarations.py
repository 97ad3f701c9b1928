"""Compiles the files in declarations/, which compare our declarations with the vendors' own."""

import ctypes
import re
import runpy
import subprocess
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

from tests.device_probe.vendor_files import FETCHED, NVIDIA_WHEELS, ROOT, vendor_file

CHECKS = Path(__file__).parent / "declarations"
SYSTEM = Path("/usr/include")


def compile_check(name: str, *folders: Path) -> None:
    command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
    command += [*(f"-I{folder}" for folder in folders), str(CHECKS / f"{name}.cc")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "folder", "header"),
    [
        pytest.param(name, folder, header, id=name)
        for name, folder, header in [
            ("nvml", FETCHED, "nvidia-nvml-dev-*/nvml.h"),
            ("cuda", NVIDIA_WHEELS, "*/include/cuda.h"),
            ("nvrtc", NVIDIA_WHEELS, "*/include/nvrtc.h"),
            ("hiprtc", SYSTEM, "hip/hiprtc.h"),
            ("rocm_smi", SYSTEM, "rocm_smi/rocm_smi.h"),
            ("level_zero", SYSTEM, "level_zero/ze_api.h"),
        ]
    ],
)
def test_the_probe_agrees_with_the_header(name: str, folder: Path, header: str) -> None:
    found = vendor_file(folder, header)
    compile_check(name, folder if folder == SYSTEM else found.parent)


@pytest.mark.parametrize(
    ("folder", "header"),
    [(FETCHED, "nvidia-nccl-cu12-*/nccl.h"), (NVIDIA_WHEELS, "nccl/include/nccl.h")],
    ids=["oldest-for-cuda-12", "of-pytorch"],
)
def test_the_runtime_agrees_with_nccl(folder: Path, header: str, tmp_path: Path) -> None:
    # Of CUDA's own headers, nccl.h needs only two handle types and two macros.
    for name in ("fp16", "fp8", "bf16"):
        (tmp_path / f"cuda_{name}.h").touch()
    (tmp_path / "cuda_runtime.h").write_text(
        "#include <stddef.h>\n"
        "#define CUDART_VERSION 12000\n"
        "#define __CUDA_BF16_TYPES_EXIST__\n"
        "typedef struct CUstream_st* cudaStream_t;\n"
        "typedef struct CUevent_st* cudaEvent_t;\n"
    )
    compile_check("nccl", tmp_path, vendor_file(folder, header).parent)


def c_type(declared: Any) -> str:
    """A C++ type of the same size and kind."""
    if declared is ctypes.c_void_p:
        return "void*"
    if issubclass(declared, ctypes._Pointer):
        return f"{c_type(declared._type_)}*"
    if issubclass(declared, (ctypes.Structure, ctypes.Union)):
        return f"Bytes<{ctypes.sizeof(declared)}>"
    return f"uint{8 * ctypes.sizeof(declared)}_t"


def amd_smi_header(wrapper: Path) -> str:
    with mock.patch("ctypes.CDLL", return_value=mock.MagicMock()):
        names = runpy.run_path(str(wrapper))
    asic, address = names["amdsmi_asic_info_t"], names["amdsmi_bdf_t"]
    sample = address(
        address._fields_[0][1](
            domain_number=0x1234, bus_number=0xC1, device_number=2, function_number=3
        )
    )
    numbers = {name: names[name] for name in ("AMDSMI_INIT_AMD_GPUS", "AMDSMI_MEM_TYPE_VRAM")}
    numbers["MARKET_NAME_OFFSET"] = asic.market_name.offset
    numbers["ASIC_INFO_SIZE"] = ctypes.sizeof(asic)
    numbers["SAMPLE_ADDRESS"] = sample.as_uint
    lines = ["#include <cstdint>", "template <int Size> struct Bytes { char bytes[Size]; };"]
    lines += [f"#define {name} {value}" for name, value in numbers.items()]
    for name in re.findall(r", (amdsmi_\w+)\)", (CHECKS / "amd_smi.cc").read_text()):
        function = names[name]
        arguments = ", ".join(map(c_type, function.argtypes))
        lines.append(f"{c_type(function.restype)} {name}({arguments});")
    return "\n".join(lines)


@pytest.mark.parametrize("release", [6, 7])
def test_the_probe_agrees_with_amd_smi(
    release: int, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    wrapper = vendor_file(FETCHED, f"amdsmi-{release}.*/amdsmi_wrapper.py")
    (tmp_path / "amdsmi_from_ctypes.h").write_text(amd_smi_header(wrapper))
    compile_check("amd_smi", tmp_path)


def test_every_function_of_the_probe_is_compared() -> None:
    declared = "".join(file.read_text() for file in ROOT.glob("device_probe/declarations/*.h"))
    compared = "".join(file.read_text() for file in CHECKS.glob("*.cc"))
    functions = set(re.findall(r'\{\s*"(\w+)"\}', declared))
    assert functions and functions == set(re.findall(r"SAME_FUNCTION\(\w+, (\w+)\)", compared))
