#!/usr/bin/env python3
"""Turns per second of `embedded`, beside Python's onnxruntime with the same model file, texts and thread count.

routewatch does the whole job through `route --batch`. onnxruntime only tokenises and encodes, at its best batch size.
Start-up is left out of both.
"""

import argparse
import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).parent.parent / "tools"))
import routing_sets


def run_routewatch(routewatch: str, cases: list[routing_sets.Case]) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    with tempfile.TemporaryFile() as questions:
        questions.write(routing_sets.as_lines(cases))
        questions.seek(0)
        start = time.perf_counter()
        # A child's own count of its peak would start from this process's, so `time` starts it.
        command = ["/usr/bin/time", "-f", "%M", routewatch, "route", "--batch"]
        done = subprocess.run(command, stdin=questions, capture_output=True, check=True)
    assert len(done.stdout.splitlines()) == len(cases)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def run_onnxruntime(folder: Path, threads: int, texts: list[str], batch: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "onnx/model_quantized.onnx", options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    start = time.perf_counter()
    encoded = sorted((tokenizer.encode(text).ids for text in texts), key=len)
    for at in range(0, len(encoded), batch):
        rows = encoded[at : at + batch]
        ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
        mask = np.minimum(ids, 1)
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        assert np.einsum("bt,btd->bd", mask.astype(np.float32), states).shape == (len(rows), 384)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routewatch", help="a release build")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    own = routing_sets.load_own()
    # No text comes twice or names a file, since routewatch would then have less to encode.
    texts = [text for text in dict.fromkeys(case.query for case in own) if re.fullmatch(r"[A-Za-z ,'?]+", text)][:2000]
    cases = [dataclasses.replace(own[0], query=text) for text in texts]
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ROUTEWATCH_HOME=home, ROUTEWATCH_SHADOW_MODEL="embedded", ROUTEWATCH_SHADOW_MODEL_DIR=home)
        os.environ["ROUTEWATCH_SHADOW_THREADS"] = str(args.threads)
        run_routewatch(args.routewatch, cases[:1])
        rounds = []
        for _ in range(args.rounds):
            (start_up, _), (whole, peak) = (run_routewatch(args.routewatch, some) for some in (cases[:1], cases))
            theirs = min(run_onnxruntime(Path(home), args.threads, texts, batch) for batch in (1, 8, 32))
            rounds.append(
                (len(texts) / (whole - start_up), len(texts) / theirs, theirs / (whole - start_up), start_up, peak)
            )
    ours, theirs, ratio, start_up, peak = map(statistics.median, zip(*rounds, strict=True))
    print(f"routewatch {ours:.0f} turns/s, onnxruntime {theirs:.0f} texts/s: {ratio:.2f} x")
    print(f"routewatch starts in {start_up:.2f} s with {len(cases[0].tools)} tools, and peaks at {peak:.0f} MiB")


if __name__ == "__main__":
    main()
