// Weft's side of transforms_part.py.
#include <weft/data.h>
#include <weft/io.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>

#include "tests/parity/worker.h"

namespace weft::test {
namespace {

using namespace data;

Interpolation read_filter(std::istream& in) {
  const std::map<std::string, Interpolation> filters = {{"nearest", Interpolation::Nearest},
                                                        {"bilinear", Interpolation::Bilinear},
                                                        {"bicubic", Interpolation::Bicubic}};
  std::string name;
  in >> name;
  return filters.at(name);
}

// The transform `name`, whose arguments follow in `in`.
Tensor transformed(Image image, const std::string& name, std::istream& in) {
  Random random(0);
  const auto number = [&] {
    double value = 0;
    in >> value;
    return value;
  };
  const auto integer = [&] { return static_cast<std::int64_t>(number()); };
  if (name == "evaluation") return imagenet_evaluation_transform()(image, random);
  if (name == "normalize") return ImageTransform{{}, Normalize::imagenet()}(image, random);
  if (name == "hflip") return to_tensor(hflip(image));
  if (name == "resize") return to_tensor(Resize{integer(), read_filter(in)}(image, random));
  if (name == "center_crop") return to_tensor(CenterCrop{{integer(), integer()}}(image, random));
  if (name == "resized_crop") {
    const Box box{integer(), integer(), integer(), integer()};
    return to_tensor(resize(crop(image, box), 224, 224, Interpolation::Bicubic));
  }
  if (name == "augment") {
    return to_tensor(RandAugment().apply(image, {static_cast<AugmentOp>(integer()), number()}));
  }
  if (name != "decode") throw Error("there is no transform " + name);
  return to_tensor(image);
}

std::ostream& operator<<(std::ostream& out, const Box& box) {
  return out << box.top << ' ' << box.left << ' ' << box.height << ' ' << box.width;
}

}  // namespace

// `transforms_fixed FOLDER`: line N of FOLDER/cases, "PHOTO NAME ARGS...", gives FOLDER/N.npy.
WORKER(transforms_fixed) {
  const std::filesystem::path folder = args.at(0);
  std::ifstream cases(folder / "cases");
  int line = 0;
  for (std::string photo, name; cases >> photo >> name; ++line) {
    io::save_npy(folder / (std::to_string(line) + ".npy"),
                 transformed(Image::open(folder / photo), name, cases));
  }
}

// `transforms_draws WHAT COUNT HEIGHT WIDTH [PHOTO]` prints a line of numbers for each draw. Each
// has a stream of its own, as in a loader.
WORKER(transforms_draws) {
  const std::string& what = args.at(0);
  const int height = std::stoi(args.at(2));
  const int width = std::stoi(args.at(3));
  for (int i = 0; i < std::stoi(args.at(1)); ++i, std::cout << '\n') {
    Random random({0, 0, i, 0});
    if (what == "crop") std::cout << RandomResizedCrop().get_params(height, width, random);
    if (what == "erasing") {
      const RandomErasing erasing = *swin_training_transform().erasing;
      std::cout << erasing.get_params(height, width, random).value_or(Box());
    }
    if (what == "flip") {
      Image image(1, 1, 2);
      image.pixels()[1] = 1;
      std::cout << int{RandomHorizontalFlip()(image, random).pixels()[0]};
    }
    if (what == "augment") {
      for (const auto [op, strength] : RandAugment().get_params(random)) {
        std::cout << static_cast<int>(op) << ' ' << strength << ' ';
      }
    }
    if (what == "mixup") {
      const auto [lambda, box] =
          Mixup{.mixup_alpha = 0.8, .cutmix_alpha = 1}.get_params(height, width, random);
      std::cout << lambda << ' ' << box;
    }
    if (what == "recipe") {
      const Tensor image = swin_training_transform(height)(Image::open(args.at(4)), random);
      double sum = 0;
      double squares = 0;
      for (const double value : image.to_vector<float>()) {
        sum += value;
        squares += value * value;
      }
      std::cout << sum / image.numel() << ' ' << squares / image.numel();
    }
  }
}

}  // namespace weft::test
