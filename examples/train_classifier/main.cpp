// Trains an image classifier on a folder, alone or under mpirun. See docs/guide/data.md.
#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "options.h"

int main(int argc, char** argv) try {
  constexpr int kInterrupted = 130;
  classifier::Options o;
  CLI::App app("Trains an image classifier. Start it with mpirun to train on several ranks.");
  const CLI::Range positive(1, 1 << 30, "POSITIVE");
  const CLI::Range fraction(0.0, 1.0);

  app.option_defaults()->group("Data");
  app.add_option("--data", o.data,
                 "a folder of CLASS/IMAGE, one with such folders train/ and val/, or one with the "
                 "files of MNIST or Fashion-MNIST")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--val-fraction", o.val_fraction, "what is held out when there is no val/")
      ->check(fraction)
      ->capture_default_str();
  app.add_option("--size", o.size, "the side of the model's input (default: 224; MNIST: 28)")
      ->check(CLI::Range(8, 4096));
  app.add_option("--augment", o.augment,
                 "basic crops and flips; swin adds RandAugment, erasing, mixup and cutmix "
                 "(default: basic; MNIST: none)")
      ->check(CLI::IsMember({"none", "basic", "swin"}));
  app.add_flag("--skip-bad", o.skip_bad, "warn about an image that cannot be read, and go on");
  app.add_option("--workers", o.workers, "threads that load images")->capture_default_str();

  app.option_defaults()->group("Model");
  app.add_option("--model", o.model, "(default: that of --pretrained, or resnet18; MNIST: convnet)")
      ->check(CLI::IsMember({"convnet", "resnet18", "resnet34", "resnet50", "resnet101"}));
  app.add_option("--pretrained", o.pretrained,
                 "a safetensors file with torchvision's or timm's names; its last layer is kept "
                 "only if it has as many classes")
      ->check(CLI::ExistingFile);
  app.add_option("--device", o.device, "cpu, cuda or cuda:N (default: the best, a GPU a rank)");
  app.add_flag("--bf16", o.bf16, "mixed precision in bfloat16");

  app.option_defaults()->group("Training");
  app.add_option("--epochs", o.epochs, "(default: 10; MNIST: 2)")->check(positive);
  app.add_option("--batch", o.batch, "images a step on each rank (default: 32; MNIST: 64)")
      ->check(positive);
  app.add_option("--optimizer", o.optimizer, "sgd has a momentum of 0.9")
      ->check(CLI::IsMember({"adamw", "sgd"}))
      ->capture_default_str();
  app.add_option("--lr", o.lr,
                 "the peak rate (default: 0.002 for adamw, 0.05 for sgd, a fifth when pretrained)")
      ->check(CLI::PositiveNumber);
  app.add_option("--weight-decay", o.weight_decay, "(default: 0.05 for adamw, 0.0001 for sgd)")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--warmup", o.warmup, "the part of the run before the rate falls along a cosine")
      ->check(fraction)
      ->capture_default_str();
  app.add_option("--seed", o.seed)->capture_default_str();

  app.option_defaults()->group("Output");
  app.add_option(
      "--out", o.out,
      "the folder for the weights, the log and TensorBoard's events (default: a new runs/N)");
  app.add_flag("--resume", o.resume, "go on from the checkpoint in --out, or in the last runs/N");
  app.add_option("--save-every", o.save_every, "seconds between checkpoints within an epoch")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();

  CLI11_PARSE(app, argc, argv);
  // A range lets these through.
  if (std::isnan(o.val_fraction + o.lr + o.weight_decay + o.warmup + o.save_every)) {
    throw std::invalid_argument("an option is not a number");
  }
  return classifier::train(o) ? 0 : kInterrupted;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_classifier: %s\n", error.what());
  return 1;
}
