"""Where the tests find the vendors' real headers and libraries."""

import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FETCHED = ROOT / "build" / "vendor-headers"
NVIDIA_WHEELS = Path(sysconfig.get_path("platlib")) / "nvidia"


def vendor_file(folder: Path, pattern: str) -> Path:
    """Skips the test without the file, but fails it where `scripts/setup ci` has run."""
    if found := sorted(folder.glob(pattern)):
        return found[0]
    message = f"{folder / pattern} is missing; `scripts/setup ci` installs it"
    if FETCHED.exists():
        pytest.fail(message)
    pytest.skip(message)
