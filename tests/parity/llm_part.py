"""examples/llm with SmolLM2-135M-Instruct, against the tokenizers and transformers libraries."""

from __future__ import annotations

import json
import random
import sysconfig
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from harness import Row, Run, distance

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The weaver set up her loom by the window, and"
NEW_TOKENS = 50
LOGITS_TOKENS = 300
LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _characters(first: int, last: int) -> list[str]:
    """Those that Python's Unicode tables know, and so the other libraries' too."""
    every = map(chr, range(first, last + 1))
    return [one for one in every if unicodedata.category(one) not in ("Cn", "Cs", "Co")]


def _texts() -> dict[str, str]:
    draw = random.Random(0)
    scripts = [
        [*"aeinorstéèüñçßøİıſ\u0301\u0308"],  # noqa: RUF001
        _characters(0x370, 0x6FF),
        _characters(0x3040, 0x30FF) + _characters(0x4E00, 0x5FFF) + _characters(0xAC00, 0xAFFF),
        [*_characters(0x1F300, 0x1F64F), "👩\u200d👩\u200d👧", "🇯🇵", "❤\ufe0f"],
        [*"0123456789²½٣Ⅷ"],
        [*" \t\r\n\v\f\0\x1c\x85\xa0\u180e\u2003\u2028\u3000\ufeff", "\r\n"],
        ["'s", "'LL", "'", "...", "<|im_start|>", "<|im_end|>", "<|im_", "<|endoftext|>", "|>"],
    ]
    words = (draw.choices(draw.choice(scripts), k=draw.randint(1, 6)) for _ in range(200_000))
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))
    return {
        "prose": "\n".join(topics.values()),
        "code": "\n".join(path.read_text() for path in sources),
        "accents, CJK and emoji": "".join("".join(word) + draw.choice(["", " "]) for word in words),
        "every character": "".join(f"a{one}  {one}1" for one in _characters(0, 0x1FFFF)),
        "long words": "".join(draw.choices("etaoin", k=200_000)) + " " * 50_000 + "=" * 50_000,
    }


def _with_llama_3_splitting(tokenizer: Path, copy: Path) -> Path:
    """The same vocabulary, with the options that Llama 3's file has."""
    file = json.loads(tokenizer.read_text())
    words = {"pattern": {"Regex": LLAMA_3_WORDS}, "behavior": "Isolated", "invert": False}
    steps = file["pre_tokenizer"]["pretokenizers"]
    steps[:] = [{"type": "Split", **words}, {**steps[-1], "use_regex": False}]
    file["model"]["ignore_merges"] = True
    file["model"]["merges"] = [merge.split(" ") for merge in file["model"]["merges"]]
    copy.write_text(json.dumps(file))
    return copy


def _differences(ours: list[int], theirs: list[int]) -> int:
    return abs(len(ours) - len(theirs)) + sum(a != b for a, b in zip(ours, theirs))


def _check_tokens(run: Run, path: Path, texts: dict[str, str], title: str) -> Iterator[Row]:
    for name, text in texts.items():
        (run.folder / name).write_bytes(text.encode())
    run.worker("llm_tokens", path, run.folder / "ids", *(run.folder / name for name in texts))
    ours = load_file(run.folder / "ids")
    tokenizer = Tokenizer.from_file(str(path))
    for name, text in texts.items():
        theirs = tokenizer.encode(text).ids
        note = f"{len(text.encode()) / 1e6:.1f} MB, {len(theirs):,} tokens"
        yield Row(f"{title}: {name}", _differences(ours[name].tolist(), theirs), 0, note)


def check(run: Run) -> Iterator[Row]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in ("config.json", "model.safetensors", "tokenizer.json"):
        folder = Path(hf_hub_download(MODEL, name)).parent
    path = folder / "tokenizer.json"
    texts = _texts()
    yield from _check_tokens(run, path, texts, "ids that differ")
    other = _with_llama_3_splitting(path, run.folder / "tokenizer.json")
    yield from _check_tokens(run, other, texts, "split as Llama 3")

    tokenizer = Tokenizer.from_file(str(path))
    prompt = torch.tensor([tokenizer.encode(PROMPT).ids])
    text = torch.tensor([tokenizer.encode(texts["prose"][:10_000]).ids[:LOGITS_TOKENS]])
    inputs, result = run.folder / "inputs", run.folder / "result"
    save_file({"prompt": prompt, "text": text}, inputs)
    run.worker("llm", run.device, folder, inputs, result, NEW_TOKENS)
    ours = load_file(result)

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    with torch.no_grad():
        logits = model(text).logits
        made = model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=None)
        last = model(made[:, :-1]).logits[0, -1]
    for name in ("logits, eager", "logits, jitted"):
        yield Row(name, distance(ours[name], logits), 1e-4)
    yield Row("logits from the cache", distance(ours["last logits"], last), 1e-4)
    wrong = _differences(ours["tokens"].tolist(), made[0, prompt.shape[1] :].tolist())
    yield Row(f"{NEW_TOKENS} greedy tokens: how many differ", wrong, 0)
