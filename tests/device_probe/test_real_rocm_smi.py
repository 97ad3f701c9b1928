"""The probe with AMD's own ROCm SMI, which reads a made-up /sys in a mount namespace."""

from collections.abc import Callable
from pathlib import Path

import pytest

from tests.device_probe.vendor_files import vendor_file
from tests.support.doubles import FakeSystem

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("cluster_available")]

NODES = "/sys/class/kfd/kfd/topology/nodes"
# The library keeps a lock for each GPU in /dev/shm.
MOUNT_AND_RUN = 'mount --bind "$0" /sys && mount -t tmpfs none /dev/shm && exec "$@"'


def add_card(machine: FakeSystem, card: int, domain: int, bus: int, name: str) -> None:
    address = f"{domain:04x}:{bus:02x}:00.0"
    files = {
        "vendor": "0x1002",
        "device": "0x740f",
        "vbios_version": "113-D67301",
        "product_name": name,
        "unique_id": f"f00d{card:02x}0000000000",
        "mem_info_vram_total": 64 << 30,
        "mem_info_vis_vram_total": 1 << 30,
        "mem_info_gtt_total": 256 << 30,
    }
    device = f"/sys/devices/pci{domain:04x}:{bus:02x}/{address}"
    for file, text in files.items():
        machine.write(f"{device}/{file}", text)
    machine.write(f"{device}/drm/card{card}/dev")
    machine.write(f"{device}/drm/renderD{128 + card}/dev")
    (machine.root / device[1:] / f"drm/card{card}/device").symlink_to(f"../../../{address}")
    (machine.root / "sys/class/drm").mkdir(parents=True, exist_ok=True)
    (machine.root / f"sys/class/drm/card{card}").symlink_to(f"../..{device[4:]}/drm/card{card}")

    properties = {
        "location_id": bus << 8,
        "domain": domain,
        "hive_id": 0,
        "simd_arrays_per_engine": 1,
        "array_count": 8,
        "cu_per_simd_array": 13,
    }
    node = f"{NODES}/{card}"
    machine.write(f"{node}/properties", "\n".join(f"{k} {v}" for k, v in properties.items()))
    machine.write(f"{node}/gpu_id", 1000 + card)
    machine.write(f"{node}/name", "aldebaran")
    (machine.root / node[1:] / "io_links").mkdir()


@pytest.fixture
def details(probe: Callable[..., dict], tmp_path: Path) -> Callable[[], list[str]]:
    """The probe's lines on a machine with two cards. Its own view of /sys is the `system`."""
    vendor_file(Path("/usr/lib"), "librocm_smi64.so.*")
    machine = FakeSystem(tmp_path / "machine")
    add_card(machine, 0, domain=3, bus=0x2B, name="Instinct MI250X")
    add_card(machine, 1, domain=0, bus=0xC0, name="Instinct MI210")
    prefix = ["unshare", "--mount", "sh", "-c", MOUNT_AND_RUN, machine.root / "sys"]
    return lambda: probe(prefix=prefix)["detail"]


def test_it_lists_the_gpus_where_the_probe_finds_no_topology(
    details: Callable[[], list[str]], system: FakeSystem
) -> None:
    system.write("/dev/kfd")
    assert details() == [
        "GPU 0: AMD Instinct MI250X (64 GiB, GPU-f00d000000000000, 0003:2b:00.0)",
        "GPU 1: AMD Instinct MI210 (64 GiB, GPU-f00d010000000000, 0000:c0:00.0)",
    ]


def test_its_names_are_matched_to_the_topology_by_address(
    details: Callable[[], list[str]], system: FakeSystem
) -> None:
    system.add_amd_gpus(2)
    assert [line.split(" (")[0] for line in details()] == [
        "GPU 0: AMD Instinct MI210",
        "GPU 1: AMD gfx90a",
    ]
