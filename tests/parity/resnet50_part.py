"""A pretrained ResNet-50, on real photographs."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import skimage
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

from harness import Row, Run, distance

State = dict[str, torch.Tensor]

MODEL = "timm/resnet50.a1_in1k"
CLASSES = torchvision.models.ResNet50_Weights.DEFAULT.meta["categories"]
# Photographs that scikit-image ships, and the ImageNet class that each is trained towards.
PHOTOS = {
    "chelsea.png": "tiger cat",
    "coffee.png": "espresso",
    "rocket.jpg": "missile",
    "motorcycle_left.png": "moped",
}
# What `classify` may answer for the two that ImageNet has a class for.
RIGHT_ANSWERS = {"chelsea.png": {"tabby", "tiger cat", "Egyptian cat"}, "coffee.png": {"espresso"}}

FULL_SIZE = 224
# No library convolves in float64 on the CPU, so that comparison uses small images.
SMALL_SIZE = 64
STEPS = 10
SGD = {"lr": 0.002, "momentum": 0.9, "weight_decay": 1e-4}


def photo_path(name: str) -> Path:
    return Path(skimage.data_dir) / name


def load_batch(size: int, dtype: torch.dtype) -> State:
    prepare = transforms.Compose(
        [
            transforms.ToTensor(),
            transforms.Resize(size * 256 // 224),
            transforms.CenterCrop(size),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    images = [prepare(Image.open(photo_path(name)).convert("RGB")) for name in PHOTOS]
    labels = [CLASSES.index(label) for label in PHOTOS.values()]
    return {"images": torch.stack(images).to(dtype), "labels": torch.tensor(labels)}


class Sides:
    """Runs the same task on either side, with results under the names that the worker gives."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.weights: str = run.options.weights or hf_hub_download(MODEL, "model.safetensors")

    def weft(self, batch: State, *training: float) -> State:
        inputs, result = self.run.folder / "batch", self.run.folder / "result"
        save_file(batch, inputs)
        self.run.worker("resnet50", self.run.device, self.weights, inputs, result, *training)
        return dict(load_file(result))

    def weft_classify(self, photo: str) -> list[tuple[float, int, str]]:
        labels = self.run.folder / "labels.txt"
        labels.write_text("\n".join(CLASSES))
        command = [self.run.build / "examples/classify", photo_path(photo), self.weights]
        command += ["--labels", labels, "--device", self.run.device]
        text = subprocess.check_output([*map(str, command)], text=True)
        lines = re.findall(r"([\d.]+)% +class +(\d+) +(.*)", text)
        return [(float(percent) / 100, int(index), label) for percent, index, label in lines]

    def torch_model(self, dtype: torch.dtype) -> torch.nn.Module:
        net = torchvision.models.resnet50()
        net.load_state_dict(load_file(self.weights))
        return net.to(dtype)

    def torch_train(self, batch: State, steps: int = STEPS) -> State:
        net = self.torch_model(batch["images"].dtype)
        optimizer = torch.optim.SGD(net.parameters(), **SGD)
        result: State = {}
        losses = []
        for step in range(steps):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(batch["images"]), batch["labels"])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            if step == 0:
                result |= {f"grad.{name}": p.grad.clone() for name, p in net.named_parameters()}
                result |= {f"state.{name}": t.clone() for name, t in net.state_dict().items()}
        return {**result, "losses": torch.tensor(losses, dtype=torch.float64)}


def check_inference(sides: Sides) -> Iterator[Row]:
    batch = load_batch(FULL_SIZE, torch.float32)
    with torch.no_grad():
        logits = sides.torch_model(torch.float32).eval()(batch["images"])
    for mode, ours in sorted(sides.weft(batch).items()):
        yield Row(f"float32 logits, {mode}", distance(ours, logits), 1e-4)

    for photo, right in RIGHT_ANSWERS.items():
        top = sides.weft_classify(photo)
        chance, _, label = top[0]
        yield Row(
            f"classify {photo}: wrong answers", label not in right, 0, f"{label}, {chance:.0%}"
        )
        theirs = logits[list(PHOTOS).index(photo)].softmax(0)
        apart = max(abs(ours - theirs[index].item()) for ours, index, _ in top)
        # On a GPU, classify keeps the default of TF32 convolutions.
        bound = 1e-3 if sides.run.device == "cpu" else 2e-2
        yield Row(f"classify {photo}: top 5, absolute", apart, bound)


def worst_of(what: str, pattern: str, ours: State, theirs: State) -> Row:
    errors = {
        name: distance(ours[name], theirs[name]) for name in theirs if re.match(pattern, name)
    }
    worst = max(errors, key=lambda name: errors[name])
    title = f"float64 {what}, worst of {len(errors)}"
    return Row(title, errors[worst], 1e-7, worst.partition(".")[2])


def whole_gradient(result: State) -> torch.Tensor:
    return torch.cat(
        [result[name].flatten() for name in sorted(result) if name.startswith("grad.")]
    )


def loss_rows(dtype: str, ours: State, theirs: State, bound: float) -> Iterator[Row]:
    mine, peer = ours["losses"], theirs["losses"]
    yield Row(f"{dtype} losses of {STEPS} steps", distance(mine, peer), bound)
    note = f"{mine[0]:.4f} to {mine[-1]:.4f}; PyTorch {peer[0]:.4f} to {peer[-1]:.4f}"
    yield Row(f"{dtype} last loss over first", (mine[-1] / mine[0]).item(), 0.5, note)


def check_float64_training(sides: Sides) -> Iterator[Row]:
    batch = load_batch(SMALL_SIZE, torch.float64)
    ours, exact = sides.weft(batch, STEPS, *SGD.values()), sides.torch_train(batch)
    yield Row("float64 loss", distance(ours["losses"][0], exact["losses"][0]), 1e-7)
    yield worst_of("gradients", r"grad\.", ours, exact)
    yield worst_of("weights", r"state\..*\.(weight|bias)$", ours, exact)
    yield worst_of("running statistics", r"state\..*\.(running_|num_batches)", ours, exact)
    yield from loss_rows("float64", ours, exact, 1e-7)


def check_float32_training(sides: Sides) -> Iterator[Row]:
    """At full size, where many ReLUs flip on either side: in a small image, one flip decides."""
    batch = load_batch(FULL_SIZE, torch.float32)
    exact = sides.torch_train({**batch, "images": batch["images"].double()}, steps=1)
    ours, theirs = sides.weft(batch, STEPS, *SGD.values()), sides.torch_train(batch)
    our_error, their_error = (
        distance(whole_gradient(result), whole_gradient(exact)) for result in (ours, theirs)
    )
    note = f"5 times PyTorch's {their_error:.1e}"
    yield Row("float32 whole gradient, from float64's", our_error, 5 * their_error, note)
    # Rounding sends runs apart: PyTorch's own losses differ by 0.07 between its two layouts.
    yield from loss_rows("float32", ours, theirs, 0.2)


def check(run: Run) -> Iterator[Row]:
    sides = Sides(run)
    yield from check_inference(sides)
    yield from check_float64_training(sides)
    yield from check_float32_training(sides)
