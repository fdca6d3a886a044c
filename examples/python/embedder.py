"""Sentence embeddings for any number of threads, which the library batches."""

from typing import Any

import numpy as np
import tasuki
import torch
from numpy.typing import NDArray

MAX_TOKENS = 256  # what all-MiniLM-L6-v2 was made for

# cuDNN's attention makes a plan for each new shape on each thread, which takes as long as ten batches.
torch.backends.cuda.enable_cudnn_sdp(False)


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
    """No thread waits for the GPU but those that want its results: a batch only enqueues the copy of its vectors to
    the host, and its jobs end once that has arrived."""

    def __init__(self, rt: tasuki.Runtime, model: Any) -> None:
        self._model = model
        self._vocabulary = model.config.vocab_size
        self._request = rt.with_(name="embed")
        self._kind = rt.make_batch_kind(self._run, name="embed")

    def _run(self, _: tasuki.Stream, jobs: list[tasuki.BatchJob]) -> None:
        texts = [job.value[0] for job in jobs]
        lengths = [len(each) for each in texts]
        longest = max(lengths)
        padded = np.array([each + [0] * (longest - len(each)) for each in texts], np.int32)
        with torch.no_grad():
            tokens = torch.from_numpy(padded).to(self._model.device, non_blocking=True)
            vectors = encode(self._model, tokens, lengths).to("cpu", non_blocking=True).numpy()
        for job, vector in zip(jobs, vectors, strict=True):
            job.value[1].append(vector)

    def embed(self, tokens: list[int]) -> NDArray[np.float32]:
        # On a GPU, a token that the model does not have would be a fault, which ends every request.
        if not 0 < len(tokens) <= MAX_TOKENS or min(tokens) < 0 or max(tokens) >= self._vocabulary:
            raise ValueError(f"a text has from 1 to {MAX_TOKENS} tokens, all of the model's vocabulary")
        reply: list[NDArray[np.float32]] = []
        self._request.submit(self._kind((tokens, reply))).wait()
        return reply[0].copy()  # or it would keep the whole batch's pinned memory
