import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "python"


def run(script, *arguments, **environment):
    command = [sys.executable, script, *arguments]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=500)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_quick_start():
    assert run(EXAMPLES / "quick_start.py").startswith("1 + 4 + 9 + 16 = 30")


def test_the_code_in_the_manual_runs(tmp_path):
    pytest.importorskip("torch")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "manual.py").write_text("\n".join(blocks))
    run(tmp_path / "manual.py")


def test_the_numba_kernels(rt):
    pytest.importorskip("numba")
    if rt.backend == "cuda":
        assert "8 threads" in run(EXAMPLES / "numba_kernels.py")
    else:
        assert "8 threads" in run(EXAMPLES / "numba_kernels.py", "--length", "100", NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.timeout(600)
def test_the_embedding_benchmark_gets_the_same_results_in_every_way():
    pytest.importorskip("transformers")
    assert "one lock" in run(EXAMPLES / "embedding_bench.py", "--threads", "8", "--seconds", "0", "--rounds", "1")


@pytest.mark.timeout(600)
def test_the_embedding_server_matches_the_models_own_results(tmp_path):
    reference = pytest.importorskip("sentence_transformers").SentenceTransformer(
        "sentence-transformers/all-MiniLM-L6-v2", device="cpu"
    )
    reference.save(str(tmp_path))
    texts = ["", "襷をつなぐ 🏃", "far too long " * 200, *(f"Leg {i} of the relay" + ", uphill" * i for i in range(29))]
    command = [sys.executable, EXAMPLES / "embedding_server.py", "--port", "0", "--model", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+", server.stdout.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def post(body):
                with direct.open(address, body, timeout=300) as reply:
                    return json.load(reply)["embedding"]

            with ThreadPoolExecutor(len(texts)) as clients:
                found = list(clients.map(post, map(str.encode, texts)))
            for encoding in ("utf-16-le", "cp1251"):
                with pytest.raises(urllib.error.HTTPError, match="400"):
                    post("не UTF-8".encode(encoding))
        finally:
            server.terminate()
    np.testing.assert_allclose(found, reference.encode(texts), atol=1e-5)
