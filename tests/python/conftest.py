import subprocess
import sys
import textwrap

import pytest
import tasuki


@pytest.fixture
def rt():
    """On the backend that TASUKI_BACKEND names, or else the best one there is."""
    with tasuki.Runtime() as made:
        yield made


@pytest.fixture
def cpu():
    """Where NumPy can stand in for a framework on the device."""
    with tasuki.Runtime("cpu") as made:
        yield made


@pytest.fixture
def gpu(rt):
    if rt.backend != "cuda":
        pytest.skip("this test needs a GPU")
    return rt


@pytest.fixture
def run_script():
    def run(script):
        imports = "import os, signal, sys, threading, numpy as np, tasuki\nfrom tasuki import reads, writes\n"
        command = [sys.executable, "-c", imports + textwrap.dedent(script)]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run
