#!/usr/bin/env python3
"""A small PyTorch program with two streams, for tasuki-race. It is a program of cases, as in cases.hpp."""

import sys


def run(mended):
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8)).cuda()
    batches = [torch.randn(64, 256).pin_memory() for _ in range(4)]
    loader = torch.cuda.Stream()
    total = torch.zeros(8, device="cuda")
    with torch.no_grad():
        for batch in batches:
            with torch.cuda.stream(loader):
                scaled = batch.to("cuda", non_blocking=True) * 2
            if mended:
                torch.cuda.current_stream().wait_stream(loader)
            scaled.record_stream(torch.cuda.current_stream())
            total += model(scaled).sum(0)
    print(total.cpu())


if len(sys.argv) == 1:
    print("loader_and_model streams")
else:
    run(sys.argv[2] == "mended")
