"""Progress bars of several ranks, as a terminal emulator shows them."""

import re

from tests.debug.prompts import debug, write_script

DRAW = """
    def draw(text):
        sys.stderr.write(text)
"""


def start(site, body, ranks=2, **options):
    return debug(site, DRAW + body.replace("\n        ", "\n    "), "-np", ranks, **options)


def shows(terminal, lines):
    terminal.wait_until(lambda: [line for line in terminal.lines() if line] == lines, repr(lines))


def go(site, name="go"):
    (site.folder / name).touch()


def test_each_ranks_bar_keeps_a_line_below_the_ordinary_output(local):
    body = """
        from tqdm import tqdm
        with tqdm(total=100, mininterval=0, miniters=1, bar_format="{n}/{total}") as bar:
            for i in range(40 + rank):
                bar.update()
                if rank == 1 and i % 20 == 0:
                    print("step", i)
            wait_for("go")
            bar.update(100 - bar.n)
        print("done")
    """
    terminal = start(local, body, 3)
    steps = [f"[1]<stdout>:step {i}" for i in (0, 20, 40)]
    shows(terminal, [*steps, *(f"[{rank}]<stderr>:{40 + rank}/100" for rank in range(3))])
    go(local)
    lines = terminal.finish().splitlines()
    ends = [f"[{r}]{text}" for r in range(3) for text in ("<stderr>:100/100", "<stdout>:done")]
    assert lines[:3] == steps
    assert sorted(lines[3:]) == ends


def test_nested_bars_and_messages_between_them(local):
    body = """
        from tqdm import tqdm
        style = dict(mininterval=0, miniters=1, bar_format="{desc} {n}")
        for epoch in tqdm(range(3), "epoch", **style):
            for step in tqdm(range(5), "step", leave=False, **style):
                if (epoch, step) == (1, 2):
                    wait_for("go")
                    tqdm.write("note", file=sys.stderr)
    """
    terminal = start(local, body)
    shows(terminal, [f"[{r}]<stderr>:{text}" for r in (0, 1) for text in ("epoch 1", "step 2")])
    go(local)
    ends = [f"[{r}]<stderr>:{text}" for r in (0, 1) for text in ("epoch 3", "note")]
    assert sorted(terminal.finish().splitlines()) == ends


def test_bars_that_place_themselves_by_rank(local):
    body = """
        from tqdm import tqdm
        for i in tqdm(range(9), position=rank, mininterval=0, miniters=1, bar_format="at {n}"):
            if i == 4:
                wait_for("go")
    """
    terminal = start(local, body, 3)
    terminal.wait_for(r"^\[0\]<stderr>:at 4\n\[1\]<stderr>:at 4\n\[2\]<stderr>:at 4\Z")
    go(local)
    assert re.findall(r"at (\d)", terminal.finish()) == ["9"] * 3


def test_long_and_wide_bars_are_cut_to_the_window_as_it_changes(local):
    body = """
        draw("\\r" + ("x" * 100 if rank == 0 else "\\x1b[31m" + "字" * 50))
        wait_for("go")
        draw("\\r\\x1b[Kend\\n")
    """
    terminal = start(local, body, columns=41)
    shows(terminal, ["[0]<stderr>:" + "x" * 29, "[1]<stderr>:" + "字" * 14])
    terminal.resize(24, 60)
    shows(terminal, ["[0]<stderr>:" + "x" * 48, "[1]<stderr>:" + "字" * 24])
    terminal.resize(24, 21)
    shows(terminal, ["[0]<stderr>:" + "x" * 9, "[1]<stderr>:" + "字" * 4])
    go(local)
    assert sorted(terminal.finish().splitlines()) == ["[0]<stderr>:end", "[1]<stderr>:end"]


def test_more_bars_than_rows_are_counted_and_lose_no_line(local):
    body = """
        for i in range(50):
            draw(f"{i}%\\r")
            print("line", i)
        wait_for("go")
    """
    terminal = start(local, body, 6, rows=5)
    bars = [f"[{rank}]<stderr>:49%" for rank in range(6)]
    terminal.wait_until(
        lambda: terminal.lines()[-4:] == [*bars[:3], "... and 3 more bars"], "the bars"
    )
    go(local)
    lines = [f"[{rank}]<stdout>:line {i}" for rank in range(6) for i in range(50)]
    assert sorted(terminal.finish().splitlines()) == sorted(lines + bars)


def test_a_question_can_be_answered_above_the_bars(local):
    body = """
        if rank == 0:
            print("hello", input("name? "))
        else:
            draw("\\rfirst")
            wait_for("go")
            draw("\\rsecond")
            wait_for("end")
    """
    terminal = start(local, body)
    shows(terminal, ["[0]<stdout>:name?", "[1]<stderr>:first"])
    terminal.type("yo")
    go(local)
    shows(terminal, ["[0]<stdout>:name? yo", "[1]<stderr>:second"])
    terminal.type("u\r")
    shows(terminal, ["[0]<stdout>:name? you", "hello you", "[1]<stderr>:second"])
    go(local, "end")
    terminal.finish()


def test_bars_make_way_for_the_debugger(local):
    body = """
        draw(f"\\rbar {rank}")
        if rank == 1:
            wait_for("go")
            breakpoint()
        wait_for("end")
    """
    terminal = start(local, body)
    bars = r"^\[0\]<stderr>:bar 0\n\[1\]<stderr>:bar 1\Z"
    terminal.wait_for(bars)
    go(local)
    assert terminal.ask("p rank") == "1"
    assert ":bar" not in terminal.text
    terminal.enter("c")
    terminal.wait_for(bars)
    go(local, "end")
    assert terminal.finish().count(":bar") == 2


def test_files_keep_every_state_of_a_bar(local):
    write_script(local, r"sys.stderr.write('\r1%\r2%\n')")
    local.run("-np", 1, "python", "train.py")
    assert (
        local.launches[0].files[1].read_bytes() == b"[0]<stderr>:\r[0]<stderr>:1%\r[0]<stderr>:2%\n"
    )
