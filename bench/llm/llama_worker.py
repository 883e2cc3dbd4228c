"""`FOLDER TOKENS THREADS`: llama.cpp's side, through its C interface. See suite.py."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from harness import answer_commands
from llm.cases import LLAMA_SETTINGS, LlamaSettings
from llm.gguf_files import file_for

_CACHE_TYPES = {"float32": llama_cpp.GGML_TYPE_F32, "float16": llama_cpp.GGML_TYPE_F16}
# Each of the settings is tried twice, or only once if that takes so long.
_TRIAL_SECONDS = 1.5


class Context:
    """A text of up to `length` tokens."""

    def __init__(self, model: Any, length: int, threads: int, settings: LlamaSettings) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = length
        options.n_ubatch = min(settings.micro_batch, length)
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = int(settings.flash_attention)
        options.type_k = options.type_v = _CACHE_TYPES[settings.cache]
        self._context = llama_cpp.llama_init_from_model(model, options)
        if not self._context:
            raise RuntimeError(f"llama.cpp cannot make a context with {settings}")
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def close(self) -> None:
        llama_cpp.llama_free(self._context)

    def restart(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)

    def logits(self, tokens: list[int], of_all: bool = False) -> Any:
        """Appends the tokens. The result is a view that lasts until the next call."""
        count = len(tokens)
        ids = (llama_cpp.llama_token * count)(*tokens)
        batch = llama_cpp.llama_batch_get_one(ids, count)
        if of_all:
            batch.logits = np.ctypeslib.as_ctypes(np.ones(count, np.int8))
        if llama_cpp.llama_decode(self._context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        shape = (count if of_all else 1, self._vocabulary)
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), shape)


class Server:
    def __init__(self, folder: str, tokens: str, threads: str) -> None:
        self._folder = Path(folder)
        self._tokens = [int(word) for word in Path(tokens).read_text().split()]
        self._threads = int(threads)

    def _load(self, precision: str) -> Any:
        options = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(file_for(self._folder, precision), options)
        if not model:
            raise RuntimeError(f"llama.cpp cannot load the model in precision {precision}")
        return model

    def load(self, precision: str) -> list[float]:
        self._model = self._load(precision)
        return [llama_cpp.llama_model_size(self._model)]

    def _iteration(self) -> float:
        start = time.perf_counter()
        self._context.restart()
        self._logits = self._context.logits(self._tokens[: self._prompt])
        self._logits.argmax()
        if self._count:
            start = time.perf_counter()
        for token in self._tokens[self._prompt : self._prompt + self._count]:
            self._logits = self._context.logits([token])
            self._logits.argmax()
        return 1e3 * (time.perf_counter() - start) / max(self._count, 1)

    def _open(self, settings: LlamaSettings) -> None:
        self._context = Context(self._model, self._prompt + self._count, self._threads, settings)

    def _trial(self, settings: LlamaSettings) -> float:
        self._open(settings)
        start = time.perf_counter()
        best = self._iteration()
        if time.perf_counter() - start < _TRIAL_SECONDS:
            best = min(best, self._iteration())
        self._context.close()
        return best

    def start(self, prompt: str, count: str = "0") -> list[float]:
        """Takes the fastest of the settings, and answers with its index."""
        self._prompt, self._count = int(prompt), int(count)
        best = min(LLAMA_SETTINGS, key=self._trial)
        self._open(best)
        return [LLAMA_SETTINGS.index(best)]

    def time(self, count: str) -> list[float]:
        return [self._iteration() for _ in range(int(count))]

    def result(self) -> list[float]:
        return [float(logit) for logit in self._logits[0]]

    def quality(self, window: str, windows: str, *precisions: str) -> list[float]:
        length = int(window)
        models = [self._load(precision) for precision in precisions]
        exact = LlamaSettings(flash_attention=False, cache="float32")
        contexts = [Context(model, length, self._threads, exact) for model in models]
        answer = []
        for start in range(0, int(windows) * length, length):
            tokens = self._tokens[start : start + length + 1]
            for model, context in zip(models, contexts):
                context.restart()
                scores = context.logits(tokens[:-1], of_all=True)
                scores -= scores.max(1, keepdims=True)
                scores -= np.log(np.exp(scores).sum(1, keepdims=True))
                if context is contexts[0]:
                    reference, weights = scores, np.exp(scores)
                loss = -scores[np.arange(length), tokens[1:]].mean(dtype=np.float64)
                divergence = (weights * (reference - scores)).sum(1).mean(dtype=np.float64)
                answer += [float(loss), float(divergence), llama_cpp.llama_model_size(model)]
        return answer


def main() -> None:
    quiet = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(quiet, None)
    llama_cpp.llama_backend_init()
    server = Server(*sys.argv[1:])
    commands = {name: getattr(server, name) for name in ("load", "time", "result", "quality")}
    answer_commands({**commands, "prompt": server.start, "decode": server.start})


if __name__ == "__main__":
    main()
