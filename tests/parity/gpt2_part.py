"""examples/gpt2 with the pretrained distilgpt2, against the transformers library."""

from __future__ import annotations

import timeit
from collections.abc import Iterator

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from harness import Row, Run, distance

MODEL = "distilbert/distilgpt2"
PROMPT = "The weaver set up her loom by the window, and"
TEXT = (
    "A loom holds the warp threads taut while the weft is passed over and under them. Each pass "
    "is beaten down against the last, and the cloth grows a row at a time. The pattern depends on "
    "which threads are lifted for each row, so a weaver can write it down beforehand as a chart. "
    "Punched cards once carried such charts, and a machine that read them could repeat a design "
    "exactly, however long it was, without anyone having to remember it. Later machines borrowed "
    "the cards to hold numbers, and then instructions, and in that way the loom became an "
    "ancestor of the computer. Weavers still work by hand in many places, for the pleasure of it "
    "or for a living."
)
NEW_TOKENS = 50
BATCH = (2, 65)
STEPS = 5
LR = 5e-5


def check(run: Run) -> Iterator[Row]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    prompt = torch.tensor([tokenizer.encode(PROMPT)])
    batch = torch.tensor(tokenizer.encode(TEXT)[: BATCH[0] * BATCH[1]]).reshape(BATCH)
    inputs, result = run.folder / "inputs", run.folder / "result"
    save_file({"prompt": prompt, "batch": batch}, inputs)
    checkpoint = hf_hub_download(MODEL, "model.safetensors")
    run.worker("gpt2", run.device, checkpoint, inputs, result, NEW_TOKENS, STEPS, LR)
    ours = load_file(result)

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    with torch.no_grad():
        logits = model(batch).logits
    for name in ("logits, eager", "logits, jitted"):
        yield Row(name, distance(ours[name], logits), 1e-4)

    tokens = []

    def generate() -> None:
        made = model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=None)
        tokens.append(made[:, prompt.shape[1] :])

    peer = 1e3 * min(timeit.repeat(generate, number=1, repeat=3)) / NEW_TOKENS
    note = f"{ours['generate ms'] / NEW_TOKENS:.1f} ms a token; PyTorch {peer:.1f}"
    wrong = int((ours["tokens"] != tokens[0]).sum())
    yield Row(f"{NEW_TOKENS} greedy tokens: how many differ", wrong, 0, note)
    yield Row("programs that decoding compiles", int(ours["programs"]), 3)

    optimizer = torch.optim.AdamW(model.parameters(), lr=LR)
    losses = []

    def step() -> None:
        scores = model(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), batch[:, 1:].flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    peer = 1e3 * min(timeit.repeat(step, number=1, repeat=STEPS))
    note = (
        f"{losses[0]:.3f} to {losses[-1]:.3f}; {ours['step ms']:.0f} ms a step; PyTorch {peer:.0f}"
    )
    apart = distance(ours["losses"], torch.tensor(losses))
    yield Row(f"losses of {STEPS} steps of AdamW", apart, 1e-4, note)
