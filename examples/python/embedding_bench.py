"""Times the embedder beside one lock and a hand-written batching thread, in turns, and checks every result.

The model has the shape of all-MiniLM-L6-v2 and random weights, so nothing is downloaded.
"""

import argparse
import queue
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tasuki
import torch
from embedder import Embedder, device_of, encode
from numpy.typing import NDArray
from transformers import BertConfig, BertModel

Vector = NDArray[np.float32]
Embed = Callable[[list[int]], Vector]
TOKENS = 32


def embed_all(model: Any, texts: list[list[int]]) -> Any:
    with torch.no_grad():
        tokens = torch.from_numpy(np.array(texts, np.int32)).to(model.device, non_blocking=True)
        return encode(model, tokens, [TOKENS] * len(texts)).cpu().numpy()


def with_one_lock(model: Any) -> Embed:
    lock = threading.Lock()

    def embed(tokens: list[int]) -> Any:
        with lock:
            return embed_all(model, [tokens])[0]

    return embed


def with_a_batching_thread(model: Any) -> Embed:
    waiting: queue.SimpleQueue[tuple[list[int], Future[Vector]]] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            batch = [waiting.get()]
            while not waiting.empty():
                batch.append(waiting.get())
            for (_, reply), row in zip(batch, embed_all(model, [tokens for tokens, _ in batch]), strict=True):
                reply.set_result(row)

    def embed(tokens: list[int]) -> Vector:
        reply: Future[Vector] = Future()
        waiting.put((tokens, reply))
        return reply.result()

    threading.Thread(target=serve, daemon=True).start()
    return embed


def rate_of(embed: Embed, texts: list[list[int]], expected: Vector, seconds: float) -> float:
    start = time.perf_counter()

    def client(tokens: list[int]) -> list[Vector]:
        results = [embed(tokens)]
        while time.perf_counter() < start + seconds:
            results.append(embed(tokens))
        return results

    with ThreadPoolExecutor(len(texts)) as clients:
        by_client = list(clients.map(client, texts))
    elapsed = time.perf_counter() - start
    for results, vector in zip(by_client, expected, strict=True):
        np.testing.assert_allclose(results, np.broadcast_to(vector, np.shape(results)), atol=2e-3)
    return sum(map(len, by_client)) / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=3, help="for each way in each round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    rt = tasuki.Runtime()
    shape = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    model = BertModel(shape).to(device_of(rt), torch.half if rt.backend == "cuda" else torch.float).eval()
    texts = np.random.default_rng(0).integers(1000, size=(arguments.threads, TOKENS)).tolist()
    expected = embed_all(model, texts)
    if rt.backend == "cuda":
        for size in range(1, arguments.threads):  # each size may load kernels of its own
            embed_all(model, texts[:size])

    ways = {
        "tasuki": Embedder(rt, model).embed,
        "a batching thread": with_a_batching_thread(model),
        "one lock": with_one_lock(model),
    }
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(arguments.rounds):
        for name, embed in ways.items():
            rates[name].append(rate_of(embed, texts, expected, arguments.seconds))
    print(f"{arguments.threads} threads on {rt.device_name}, the median of {arguments.rounds} rounds")
    for name, each in rates.items():
        ratio = statistics.median(rates["tasuki"]) / statistics.median(each)
        print(f"{name:18} {statistics.median(each):7.0f} requests a second; tasuki has {ratio:5.2f} times that")


if __name__ == "__main__":
    main()
