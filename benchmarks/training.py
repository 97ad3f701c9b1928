"""What a library adds to a training step, and what it does while its rank sleeps."""

from collections.abc import Iterator
from functools import partial

from benchmarks.setting import Figures, Setting, installed, reported_figures
from benchmarks.table import Table, figure_text
from tests.support.delay import delay_link

MODELS = {"layers": "40 layers of 256", "resnet": "ResNet-18", "transformer": "Transformer"}
LAYOUTS = {"one host": {"localhost": 2}, "2 hosts": {"node1": 1, "node2": 1}}


def ours_first() -> dict[str, dict[str, float]]:
    return {"hvdrun": {}, "hvdrun --mpi": {}}


def add_steps(table: Table, place: str, models: list[str], results: dict[str, Figures]) -> None:
    for model in models if results else []:
        alone = figure_text(next(iter(results.values()))[f"{model} alone"], "s")
        for name, figures in results.items():
            table.add(name, f"{MODELS[model]}, {place} ({alone} alone)", figures[model])


def step(setting: Setting) -> Iterator[Table]:
    table = Table("Time added to a training step on 2 ranks", figures=ours_first())
    seconds = "0" if setting.rehearsal else "3"
    with setting.cluster(2) as cluster:

        def compare(place: str, slots: dict[str, int], models: list[str]) -> None:
            jobs = setting.torch_jobs(slots, "step", seconds, *models)
            results = setting.in_turns(jobs, partial(reported_figures, cluster))
            add_steps(table, place, models, results)

        for place, slots in LAYOUTS.items():
            compare(place, slots, list(MODELS))
        if installed("vde_switch") and installed("wirefilter"):
            delay_link(cluster, cluster["node2"], 2)
            compare("2 ms apart", LAYOUTS["2 hosts"], ["layers"])
    yield table


def idle(setting: Setting) -> Iterator[Table]:
    table = Table(
        "Wake-ups a second of an idle rank", unit="", compares=False, figures=ours_first()
    )
    with setting.cluster(2) as cluster:
        for place, slots in LAYOUTS.items():
            jobs = setting.torch_jobs(slots, "idle", "0.2" if setting.rehearsal else "3")
            for name, figures in setting.in_turns(jobs, partial(reported_figures, cluster)).items():
                table.add(name, place, figures["idle"])
    yield table
