"""LoCoMo's turns and questions, with their vectors from onnxruntime."""

import functools
import json
import os
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from tokenizers import Tokenizer

CACHE = Path(os.environ.get("MEMWARD_CACHE_DIR", Path.home() / ".cache/memward"))


class Model:
    """The built-in embedder's own files, on one thread as in memward."""

    def __init__(self) -> None:
        folder = CACHE / "models/all-MiniLM-L6-v2"
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(256)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(next(folder.rglob("model.onnx"))), options)
        self.known: dict[str, list[float]] = {}

    def timed(self, text: str) -> float:
        """Embeds a text, and returns the milliseconds that it took."""
        started = time.perf_counter()
        ids = numpy.array([self.tokenizer.encode(text).ids])
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        mean = self.session.run(None, inputs)[0][0].mean(axis=0)
        unit = mean / numpy.linalg.norm(mean)
        millis = (time.perf_counter() - started) * 1000
        self.known[text] = [round(float(x), 7) for x in unit]
        return millis

    def vector(self, text: str) -> list[float]:
        if text not in self.known:
            self.timed(text)
        return self.known[text]


@dataclass
class Conversation:
    name: str
    turns: list[dict[str, Any]]
    """Each is a RememberInput."""
    questions: list[tuple[str, set[str]]]
    """Each has the ids of the turns that answer it."""


@functools.cache
def load(path: Path) -> tuple[Model, list[Conversation]]:
    """Call it once the gateway is up, which downloads the model."""
    model, conversations = Model(), []
    for sample in json.loads(path.read_text()):
        said, turns, number = sample["conversation"], [], 1
        while f"session_{number}" in said:
            when = datetime.strptime(said[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in said[f"session_{number}"]:
                photo = f" [photo: {turn['blip_caption']}]" if "blip_caption" in turn else ""
                content = f"{turn['speaker']}: {turn['text']}{photo}"
                turns.append(
                    {
                        "content": content,
                        "sessionId": f"s{number}",
                        "observedAt": f"{when.isoformat()}Z",
                        "tags": [turn["speaker"].lower(), f"session-{number}"],
                        "metadata": {"turn": turn["dia_id"]},
                        "embedding": model.vector(content),
                    }
                )
            number += 1
        answerable = [
            asked for asked in sample["qa"] if asked["category"] <= 4 and asked["evidence"]
        ]
        questions = [(asked["question"], set(asked["evidence"])) for asked in answerable]
        conversations.append(Conversation(sample["sample_id"], turns, questions))
    return model, conversations
