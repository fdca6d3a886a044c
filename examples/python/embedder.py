"""Sentence embeddings for any number of threads, which the library batches."""

import queue
from typing import Any

import numpy as np
import tasuki
import torch
from numpy.typing import NDArray
from tasuki import overwrites, reads, writes

MAX_TOKENS = 256  # what all-MiniLM-L6-v2 was made for


def encode(model: Any, tokens: Any, lengths: list[int]) -> Any:
    """For each row of tokens, the mean of the model's outputs, scaled to length 1."""
    mask = None  # the model is quicker without one
    if min(lengths) != tokens.shape[1]:
        mask = (torch.arange(tokens.shape[1]) < torch.tensor(lengths)[:, None]).to(tokens.device, non_blocking=True)
    states = model(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
    return torch.nn.functional.normalize((states if mask is None else states * mask[..., None]).sum(1))


def device_of(rt: tasuki.Runtime) -> str:
    return f"cuda:{rt.device}" if rt.backend == "cuda" else "cpu"


class Embedder:
    """Each request in progress has a row in two arenas. Rows are ordered apart, so a request can fill or read its
    own while a batch is at work on others."""

    def __init__(self, rt: tasuki.Runtime, model: Any, rows: int = 256) -> None:
        self._model = model
        tokens = rt.make_buffer((rows, MAX_TOKENS), np.int32, name="tokens")
        vectors = rt.make_buffer((rows, model.config.hidden_size), np.float32, name="vectors")
        # A buffer's device address never changes. So these serve every batch, for the rows that its jobs name.
        with rt.with_(writes(tokens), writes(vectors)).lease_on() as views:
            self._tokens, self._vectors = map(torch.from_dlpack, views)
        self._kind = rt.make_batch_kind(self._run, name="embed")
        self._free: queue.SimpleQueue[tuple[int, tasuki.Request, tasuki.Request, tasuki.Request]] = queue.SimpleQueue()
        for row in range(rows):
            given, result = tokens[row], vectors[row]
            compute = rt.with_(reads(given), overwrites(result))
            self._free.put((row, rt.with_(overwrites(given)), compute, rt.with_(reads(result))))

    def _run(self, _: tasuki.Stream, jobs: list[tasuki.BatchJob]) -> None:
        lengths = [job.value[1] for job in jobs]
        with torch.no_grad():
            rows = torch.tensor([job.value[0] for job in jobs]).to(self._tokens.device, non_blocking=True)
            self._vectors[rows] = encode(self._model, self._tokens[rows, : max(lengths)], lengths)

    def embed(self, tokens: list[int]) -> NDArray[np.float32]:
        # On a GPU, a token that the model does not have would be a fault, which ends every request.
        if not 0 < len(tokens) <= MAX_TOKENS or min(tokens) < 0 or max(tokens) >= self._model.config.vocab_size:
            raise ValueError(f"a text has from 1 to {MAX_TOKENS} tokens, all of the model's vocabulary")
        own = row, fill, compute, read = self._free.get()
        try:
            with fill.lease() as view:
                view[: len(tokens)] = tokens
                view[len(tokens) :] = 0
            compute.submit(self._kind((row, len(tokens))))
            with read.lease() as view:  # waits for the batch, and raises if that failed
                return np.array(view)
        finally:
            self._free.put(own)
