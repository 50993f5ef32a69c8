import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest

from benchmarks import figures, gpu


def test_each_table_goes_to_its_place_and_the_words_stay():
    pages = [f"Words.\n<!-- begin mine_{n} -->\nold\n<!-- end -->\nMore.\n" for n in (2, 1)]
    page = figures.filled("".join(pages), "mine", "| a   |\n| ----- |\n\n| \\1 |\n\nTimed.\n")
    first = pages[1].replace("old", "| a |\n| --- |")
    assert page == pages[0].replace("old", "| \\1 |\n\nTimed.") + first
    with pytest.raises(SystemExit, match="begin other_1"):
        figures.filled(page, "other", "| a |")


def test_an_empty_place_is_filled_once_and_the_next_is_left_alone():
    rest = "<!-- end -->\nWords.\n<!-- begin other_1 -->\n| b |\n<!-- end -->\n"
    page = figures.filled(f"<!-- begin mine_1 -->\n{rest}", "mine", "| a |")
    assert page == f"<!-- begin mine_1 -->\n| a |\n{rest}"


def test_every_section_has_a_table_in_the_manual_and_every_table_a_section():
    text = figures.PAGE.read_text()
    places = re.findall(r"<!-- begin (\w+)_\d -->\n(.)", text)
    assert {*places} == {(name, "|") for name in figures.SECTIONS}


def test_a_finished_section_is_not_measured_again(tmp_path):
    (tmp_path / "balance.md").write_text("| kept |")
    assert figures.measure("balance", tmp_path) == "| kept |"


@pytest.mark.long
def test_the_gpu_benchmark_runs_at_a_small_size():
    cache = {  # So that its second process compiles nothing again.
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-m", "benchmarks.gpu", "--small"]
    output = subprocess.check_output(command, cwd=figures.ROOT, env=os.environ | cache, text=True)
    assert len(re.findall(r"\| yes +\|", output)) == len(gpu.TOLERANCES)
    assert re.search(r"the device waits \d+% of the time", output)
    assert "ResNet-50 in bfloat16" in output and "a private tree of" in output


@pytest.mark.parametrize(("factor", "agrees"), [(1.001, True), (1.1, False), (np.nan, False)])
def test_the_gpu_check_tells_rounding_from_a_wrong_result(factor, agrees):
    reference = dict.fromkeys(gpu.TOLERANCES, np.ones(3))
    assert gpu.agreement(reference | {"its gradient": np.full(3, factor)}, reference)[1] == agrees
