// Images, their transforms and the datasets of them. `./dev parity transforms` compares the
// transforms with Pillow's and timm's on photographs.
#include <weft/data.h>
#include <weft/jit.h>
#include <weft/memory.h>
#include <weft/ops.h>
#include <weft/random.h>
#include <zlib.h>

#include <cmath>
#include <set>

#include "tests/frontend/io/files.h"
#include "tests/frontend/io/images.h"
#include "tests/support/errors.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;
using namespace test;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

Image image_of(std::int64_t channels, std::int64_t height, const Bytes& values) {
  Image image(channels, height, std::ssize(values) / channels / height);
  std::ranges::copy(values, image.pixels().begin());
  return image;
}

Image grey_row(const Bytes& values) { return image_of(1, 1, values); }
Image nine() { return image_of(1, 3, {1, 2, 3, 4, 5, 6, 7, 8, 9}); }

Bytes bytes_of(Image image) { return {image.pixels().begin(), image.pixels().end()}; }

TEST(Images, GoToAndFromTensors) {
  const Tensor planes = to_tensor(image_of(3, 1, {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(planes.shape(), (Shape{3, 1, 2}));
  EXPECT_THAT(planes.to_vector<std::uint8_t>(), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(bytes_of(Image(planes)), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Images, Geometry) {
  EXPECT_THAT(bytes_of(crop(nine(), {1, 1, 2, 1})), ElementsAre(5, 8));
  EXPECT_THAT(bytes_of(crop(nine(), {-1, 2, 3, 2})), ElementsAre(0, 0, 3, 0, 6, 0));
  EXPECT_THAT(bytes_of(crop(nine(), {INT64_MAX, INT64_MIN, 1, 1})), ElementsAre(0));
  EXPECT_THAT(bytes_of(hflip(image_of(3, 1, {1, 2, 3, 4, 5, 6}))), ElementsAre(4, 5, 6, 1, 2, 3));
  EXPECT_THAT(bytes_of(vflip(nine())), ElementsAre(7, 8, 9, 4, 5, 6, 1, 2, 3));
  EXPECT_THAT(bytes_of(resize(grey_row({0, 100}), 1, 4)), ElementsAre(0, 25, 75, 100));
  EXPECT_THAT(bytes_of(resize(grey_row({0, 0, 70, 70}), 1, 2)), ElementsAre(10, 60));
  EXPECT_THAT(bytes_of(resize(nine(), 1, 2, Interpolation::Nearest)), ElementsAre(4, 6));
  for (const auto filter :
       {Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic}) {
    EXPECT_THAT(bytes_of(rotate(nine(), 90, {filter})), ElementsAre(3, 6, 9, 2, 5, 8, 1, 4, 7));
    EXPECT_THAT(bytes_of(warp_affine(grey_row({1, 2, 3}), {1, 0, 1, 0, 1, 0}, {filter, {77}})),
                ElementsAre(2, 3, 77));
  }
}

// The definition of an antialiased bicubic resize, as the weight of one input in one output.
double cubic_weight(std::int64_t input, std::int64_t inputs, std::int64_t output,
                    std::int64_t outputs) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  const auto raw = [&](std::int64_t i) {
    const double x = std::abs(i + 0.5 - (output + 0.5) * step) / std::max(step, 1.0);
    return x < 1 ? 1.5 * x * x * x - 2.5 * x * x + 1
                 : (x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0);
  };
  double total = 0;
  for (std::int64_t i = 0; i < inputs; ++i) total += raw(i);
  return raw(input) / total;
}

TEST(Images, ResizeFollowsItsDefinitionAtAnySize) {
  Random random(0);
  for (int trial = 0; trial < 60; ++trial) {
    const std::int64_t channels = trial % 2 == 0 ? 1 : 3;
    Image from(channels, random.randint(1, 12), random.randint(1, 20));
    for (std::uint8_t& value : from.pixels()) value = static_cast<std::uint8_t>(random());
    Image to = resize(from, random.randint(1, 8), random.randint(1, 12), Interpolation::Bicubic);
    for (std::int64_t at = 0; at < std::ssize(to.pixels()); ++at) {
      const std::int64_t pixel = at / channels;
      double sum = 0;
      for (std::int64_t x = 0; x < from.width(); ++x) {
        const double across = cubic_weight(x, from.width(), pixel % to.width(), to.width());
        for (std::int64_t y = 0; across != 0 && y < from.height(); ++y) {
          sum += across * cubic_weight(y, from.height(), pixel / to.width(), to.height()) *
                 from.pixels()[(y * from.width() + x) * channels + at % channels];
        }
      }
      ASSERT_NEAR(to.pixels()[at], std::clamp(sum, 0.0, 255.0), 0.501) << "trial " << trial;
    }
  }
}

TEST(Images, Colour) {
  const Image row = grey_row({10, 95, 180});
  EXPECT_THAT(bytes_of(autocontrast(row)), ElementsAre(0, 127, 255));
  EXPECT_THAT(bytes_of(autocontrast(grey_row({9, 9}))), ElementsAre(9, 9));
  EXPECT_THAT(bytes_of(invert(row)), ElementsAre(245, 160, 75));
  EXPECT_THAT(bytes_of(posterize(row, 2)), ElementsAre(0, 64, 128));
  EXPECT_THAT(bytes_of(solarize(row, 95)), ElementsAre(10, 160, 75));
  EXPECT_THAT(bytes_of(solarize_add(row, 200)), ElementsAre(210, 255, 180));
  EXPECT_THAT(bytes_of(adjust_brightness(row, 1.5)), ElementsAre(15, 142, 255));
  EXPECT_THAT(bytes_of(adjust_contrast(row, 0.5)), ElementsAre(52, 95, 137));
  EXPECT_THAT(bytes_of(adjust_saturation(image_of(3, 1, {255, 0, 0}), 0)), ElementsAre(76, 76, 76));
  EXPECT_THAT(bytes_of(adjust_sharpness(image_of(1, 3, {0, 0, 0, 0, 130, 0, 0, 0, 0}), 0)),
              ElementsAre(0, 0, 0, 0, 50, 0, 0, 0, 0));
  Bytes thirds(765);
  for (std::size_t i = 0; i < thirds.size(); ++i) thirds[i] = 100 + i % 3;
  EXPECT_THAT(bytes_of(crop(equalize(grey_row(thirds)), {0, 0, 1, 3})), ElementsAre(0, 128, 255));
}

TEST(Transforms, SizesAreTorchvisions) {
  Random random(0);
  const ImageTransform resized{{Resize{10}}};
  EXPECT_EQ(resized(Image(3, 20, 33), random).shape(), (Shape{3, 10, 16}));
  EXPECT_EQ(resized(Image(1, 33, 20), random).shape(), (Shape{1, 16, 10}));
  EXPECT_THAT(bytes_of(CenterCrop{{1, 1}}(grey_row({1, 2, 3, 4}), random)), ElementsAre(3));
  EXPECT_THAT(bytes_of(CenterCrop{{1, 4}}(grey_row({1}), random)), ElementsAre(0, 1, 0, 0));
  std::set<Bytes> crops;
  for (int i = 0; i < 100; ++i) crops.insert(bytes_of(RandomCrop{3, 1}(nine(), random)));
  EXPECT_EQ(crops.size(), 9U);
  EXPECT_EQ(RandomResizedCrop{8}.get_params(3, 1000, random), (Box{0, 498, 3, 4}));
}

TEST(Transforms, TheRecipesTakeAnySize) {
  Random random(0);
  for (int i = 0; i < 400; ++i) {
    const Image image(3, random.randint(1, 1 + (1 << (1 + i % 7))), random.randint(1, 40));
    for (const auto& recipe : {swin_training_transform(9), imagenet_evaluation_transform(9)}) {
      const std::vector<float> values = recipe(image, random).to_vector<float>();
      ASSERT_EQ(values.size(), 3U * 9 * 9);
      ASSERT_TRUE(std::ranges::all_of(values, [](float value) { return std::abs(value) < 6; }));
    }
  }
}

TEST(Transforms, NormalizeAndErase) {
  Random random(0);
  const ImageTransform normalize{.normalize = Normalize{{0, 0.5, 1}, {0.5}}};
  EXPECT_THAT(normalize(image_of(3, 1, {0, 0, 0, 255, 255, 255}), random).to_vector<float>(),
              Pointwise(FloatNear(1e-6), {0, 2, -1, 1, -2, 0}));

  const ImageTransform erase{.normalize = Normalize(), .erasing = RandomErasing{1, {0.3, 0.3}}};
  Random same = random;
  const Box box = *erase.erasing->get_params(100, 120, same);
  const std::vector<float> values = erase(Image(3, 100, 120), random).to_vector<float>();
  double sum = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t y = i / 120 % 100 - box.top;
    const std::int64_t x = i % 120 - box.left;
    ASSERT_EQ(values[i] != 0, y >= 0 && y < box.height && x >= 0 && x < box.width);
    sum += values[i];
    squares += values[i] * values[i];
  }
  EXPECT_NEAR(sum / (3 * box.height * box.width), 0, 0.04);
  EXPECT_NEAR(squares / (3 * box.height * box.width), 1, 0.06);
}

TEST(Transforms, RefuseWrongArguments) {
  Random random(0);
  EXPECT_ERROR(Image(2, 1, 1), "1 or 3 channels");
  EXPECT_ERROR(Image(tensor({1.F})), "expected uint8[channels, height, width]");
  EXPECT_ERROR(resize(nine(), 0, 1), "must be from 1");
  EXPECT_ERROR(rotate(nine(), NAN), "finite");
  EXPECT_ERROR(posterize(nine(), 9), "from 0 to 8");
  EXPECT_ERROR(adjust_contrast(nine(), NAN), "at least 0");
  EXPECT_ERROR(Resize()(nine(), random), "one or two numbers");
  EXPECT_ERROR(RandomCrop{4}(nine(), random), "does not fit");
  EXPECT_ERROR((RandomResizedCrop{4, {1, 0.5}}(nine(), random)), "scale must be a range");
  EXPECT_ERROR(RandomHorizontalFlip{2}(nine(), random), "p must be from 0 to 1");
  EXPECT_ERROR(RandAugment{.magnitude = 11}(nine(), random), "from 0 to 10");
  EXPECT_ERROR(ImageTransform{.normalize = Normalize::imagenet()}(nine(), random), "3 numbers");
  EXPECT_ERROR(ImageTransform{.erasing = RandomErasing()}(nine(), random), "needs normalize");
  EXPECT_THROW(Resize{256}(Image(1, 1, 60000), random), BadExampleError);
}

TEST(Mixing, WeighsLabelsAsPixels) {
  const Tensor images = tensor({{0.F, 0.F, 0.F, 0.F}, {8.F, 8.F, 8.F, 8.F}}).reshape({2, 1, 2, 2});
  const Tensor labels = tensor({0, 2});
  const Mixed blended = mix(images, labels, 3, {.lambda = 0.75});
  EXPECT_THAT(blended.images.to_vector<float>(), ElementsAre(2, 2, 2, 2, 6, 6, 6, 6));
  EXPECT_THAT(blended.targets.to_vector<float>(), ElementsAre(0.75, 0, 0.25, 0.25, 0, 0.75));
  const Mixed cut = mix(images, labels, 3, {.box = {0, 1, 1, 1}});
  EXPECT_THAT(cut.images.to_vector<float>(), ElementsAre(0, 8, 0, 0, 8, 0, 8, 8));
  EXPECT_EQ(cut.targets.to_vector<float>(), blended.targets.to_vector<float>());
  EXPECT_ERROR(mix(images, labels, 3, {.box = {0, 1, 1, 2}}), "does not fit");
  EXPECT_ERROR(Mixup()(images, labels), "num_classes");

  const Mixup mixup{.num_classes = 3, .mixup_alpha = 0.8, .cutmix_alpha = 1};
  const auto draw = [&](const Tensor& x) { return mixup(x, labels).images; };
  auto jitted = jit(draw);
  std::set<std::vector<float>> results;
  for (int seed = 0; seed < 20; ++seed) {
    manual_seed(seed);
    const std::vector<float> eager = draw(images).to_vector<float>();
    manual_seed(seed);
    EXPECT_EQ(jitted(images).to_vector<float>(), eager);
    results.insert(eager);
  }
  EXPECT_GT(results.size(), 5U);
  EXPECT_EQ(jitted.stats().programs, 1);
}

class Folder : public FileTest {
 protected:
  fs::path put(const std::string& name, const std::string& bytes = photo()) const {
    fs::create_directories((folder_ / name).parent_path());
    return write(name, bytes);
  }

  static std::string photo() { return jpeg_of(noise(), JCS_RGB, JCS_YCbCr); }

  // Each image's label and path.
  std::vector<std::string> listing(const ImageFolder& images) const {
    std::vector<std::string> lines;
    for (std::int64_t i = 0; i < images.size(); ++i) {
      lines.push_back(std::to_string(images.get(i)[1].item<int>()) + ' ' +
                      images.path(i).lexically_relative(folder_).string());
    }
    return lines;
  }
};

TEST_F(Folder, LoadsAsPeopleHaveIt) {
  for (const char* name : {"set/dog/B.JPG", "set/dog/a b.Jpeg", "set/dog/trip 2/x.png",
                           "set/crème brûlée/été.jpg", "elsewhere/1.jpg", "set/loose.jpg",
                           "set/.cache/1.jpg", "set/__MACOSX/dog/B.JPG", "set/dog/.thumbs/1.jpg"}) {
    put(name);
  }
  for (const char* name :
       {"set/.DS_Store", "set/README.txt", "set/dog/.DS_Store", "set/dog/._B.JPG",
        "set/dog/notes.txt", "set/dog/Thumbs.db", "set/dog/jpg", "set/dog/c.gif"}) {
    put(name, "not an image");
  }
  fs::create_directory_symlink("../elsewhere", folder_ / "set/linked");
  fs::create_symlink("../../elsewhere/1.jpg", folder_ / "set/dog/link.jpg");
  fs::create_directory_symlink("..", folder_ / "set/dog/trip 2/loop");
  fs::create_directory_symlink("..", folder_ / "set/dog/root");
  fs::create_symlink("nowhere", folder_ / "set/dog/gone");

  testing::internal::CaptureStderr();
  const ImageFolder images(folder_ / "set/");
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("dog/c.gif"), HasSubstr("dog/gone"), HasSubstr("loose.jpg")));
  EXPECT_THAT(images.classes(), ElementsAre("crème brûlée", "dog", "linked"));
  EXPECT_THAT(listing(images),
              ElementsAre("0 set/crème brûlée/été.jpg", "1 set/dog/B.JPG", "1 set/dog/a b.Jpeg",
                          "1 set/dog/link.jpg", "1 set/dog/trip 2/x.png", "2 set/linked/1.jpg"));
}

TEST_F(Folder, EveryKindOfImageJoinsOneBatch) {
  put("a/1.JPEG", png_of(repeated({7, 7, 7}), PNG_COLOR_TYPE_RGB));
  put("a/2.png", png_of(repeated({7}), PNG_COLOR_TYPE_GRAY));
  put("a/3.png", png_of(repeated({1}), PNG_COLOR_TYPE_PALETTE, 4));
  put("a/4.png", png_of(repeated({1, 255, 2, 0, 3, 9}), PNG_COLOR_TYPE_RGB, 16));
  put("a/5.jpg", jpeg_of(repeated({255, 100, 0, 204}), JCS_CMYK, JCS_CMYK));
  put("a/6.jpg", jpeg_of(repeated({77}), JCS_GRAYSCALE, JCS_GRAYSCALE, /*progressive=*/true));
  DataLoader loader(ImageFolder(folder_, {.transform = {{RandomResizedCrop{1}}}}),
                    {.batch_size = 6});
  EXPECT_THAT(loader.next()->front().to_vector<std::uint8_t>(),
              ElementsAre(7, 7, 7, 7, 7, 7, 40, 50, 60, 1, 2, 3, 204, 80, 0, 77, 77, 77));
}

TEST_F(Folder, CropsBeforeDecodingAreThoseAfter) {
  Image lazy = Image::open(put("a.jpg"));
  Image decoded = lazy;
  decoded.pixels();
  const auto twice = [](const Image& image) {
    return bytes_of(crop(crop(image, {3, 5, 10, 12}), {2, -1, 9, 7}));
  };
  EXPECT_EQ(twice(lazy), twice(decoded));
  EXPECT_TRUE(throws<BadExampleError>([&] { Image::open(folder_ / "b.jpg"); }, "b.jpg': cannot"));
}

TEST_F(Folder, NamesWhatIsWrongWithItsClasses) {
  const auto open = [](const fs::path& root) { ImageFolder{root}; };
  expect_refusal(open, folder_ / "absent", "No such file");
  expect_refusal(open, put("1.jpg"), "Not a directory");
  expect_refusal(open, folder_, "it has no folders");
  put("set/b/1.jpg");
  put("set/a/.DS_Store");
  expect_refusal(open, folder_ / "set", "no image that can be read was found for the class 'a'");
  const auto with = [&](std::vector<std::string> classes) {
    return listing(ImageFolder(folder_ / "set", {.allow_empty = true, .classes = classes}));
  };
  EXPECT_THAT(with({}), ElementsAre("1 set/b/1.jpg"));
  EXPECT_THAT(with({"z", "a", "b"}), ElementsAre("2 set/b/1.jpg"));
  EXPECT_ERROR(with({"a"}), "not among the classes: 'b'");
  EXPECT_ERROR(with({"a", "b", "a"}), "'a' is given twice");
}

TEST_F(Folder, ABadImageInTheMiddleOfAnEpochIsNamedOrSkipped) {
  const std::string tall = jpeg_of(noise(96, 32), JCS_RGB, JCS_YCbCr, false, {96, 32});
  std::string huge = tall;  // Its header claims 65,000 pixels a side.
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xFD\xE8\xFD\xE8");
  for (int i = 10; i < 40; ++i) put("a/" + std::to_string(i) + ".jpg");
  // The crop lies in the half that is there.
  const auto corner = [](Image image, Random&) { return crop(std::move(image), {0, 0, 4, 4}); };
  const ImageFolder images(folder_, {.transform = {{corner}}});
  const fs::path bad = images.path(15);

  for (const auto& [bytes, cause] : {std::pair(tall.substr(0, tall.size() / 2), "truncated"),
                                     {huge, "65000 x 65000 pixels, more than max_pixels"},
                                     {"", "empty"},
                                     {"<html>", "an HTML or XML page"},
                                     {"remove", "No such file"}}) {
    write(bad, bytes);
    if (bytes == "remove") fs::remove(bad);
    int batches = 0;
    const auto epoch = [&](const fs::path&) {
      for (const Batch& batch : DataLoader(images, {.batch_size = 2, .num_workers = 4})) {
        batches += batch[0].size(0) == 2 ? 1 : 0;
      }
    };
    expect_refusal(epoch, bad, cause);
    EXPECT_EQ(batches, 7);

    DataLoader skipping(images, {.batch_size = 30, .bad_examples = BadExamples::Skip});
    EXPECT_EQ(skipping.next()->front().size(0), 29);
    EXPECT_THAT(skipping.bad_examples().at(15), HasSubstr(bad.string()));
  }
  EXPECT_THROW(ImageFolder(folder_, {.max_pixels = kWidth * kHeight - 1}).get(0), BadExampleError);
}

TEST_F(Folder, AnEpochHoldsOnlyTheBatchesThatAreAhead) {
  const fs::path first = put("a/0.jpg");
  for (int i = 1; i < 1000; ++i)
    fs::create_hard_link(first, folder_ / "a" / (std::to_string(i) + ".jpg"));
  const std::size_t before = memory_stats(Device::cpu()).allocated_bytes;
  constexpr std::size_t kBatchBytes = 4 * 3 * 16 * 16 * sizeof(float) + 256;
  DataLoader loader(ImageFolder(folder_, {.transform = swin_training_transform(16)}),
                    {.batch_size = 4, .shuffle = true, .num_workers = 4});
  for (const Batch& batch : loader) {
    ASSERT_EQ(batch[0].shape(), (Shape{4, 3, 16, 16}));
    ASSERT_LE(memory_stats(Device::cpu()).allocated_bytes - before, (4 * 2 + 1) * kBatchBytes);
  }
  EXPECT_EQ(memory_stats(Device::cpu()).allocated_bytes, before);
}

class Idx : public FileTest {
 protected:
  fs::path zip(const std::string& name, const std::string& bytes) const {
    gzFile file = gzopen((folder_ / name).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return folder_ / name;
  }

  const std::string images_ = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\3abcdef"s;
  const std::string labels_ = "\0\0\x08\1\0\0\0\2\4\1"s;
};

TEST_F(Idx, MnistReadsPlainAndGzippedFiles) {
  EXPECT_FALSE(MNIST::is_at(folder_));
  zip("train-images-idx3-ubyte.gz", images_);
  write("train-labels.idx1-ubyte", labels_);
  EXPECT_TRUE(MNIST::is_at(folder_));
  const MNIST digits(folder_);
  EXPECT_EQ(digits.num_classes(), 5);
  const Batch batch = *DataLoader(digits, {.batch_size = 2}).next();
  EXPECT_EQ(batch[0].shape(), (Shape{2, 1, 1, 3}));
  EXPECT_THAT(batch[0].to_vector<std::uint8_t>(), ElementsAre('a', 'b', 'c', 'd', 'e', 'f'));
  EXPECT_EQ(batch[1].dtype(), DType::Int64);
  EXPECT_THAT(batch[1].to_vector<int>(), ElementsAre(4, 1));

  EXPECT_ERROR(MNIST(folder_, {.train = false}), "has no file t10k-images-idx3-ubyte");
  write("train-labels.idx1-ubyte", "\0\0\x08\1\0\0\0\1\4"s);
  EXPECT_ERROR(MNIST{folder_}, "2 images, but 1 labels");
  write("train-labels.idx1-ubyte", images_);
  EXPECT_ERROR(MNIST{folder_}, "expected uint8 in 1 dimensions");
}

TEST_F(Idx, WiderTypesAreBigEndian) {
  EXPECT_THAT(read_idx(write("a", "\0\0\x0B\1\0\0\0\2\1\2\xFF\xFE"s)).to_vector<int>(),
              ElementsAre(258, -2));
  EXPECT_EQ(read_idx(write("a", "\0\0\x0D\0\x3F\xC0\0\0"s)).item<float>(), 1.5F);
}

TEST_F(Idx, RefusesDamagedFiles) {
  std::string zipped = read(zip("a.gz", images_));
  for (const std::string& whole : {images_, zipped}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      expect_refusal(read_idx, write("a", whole.substr(0, size)), "truncated");
    }
  }
  zipped[zipped.size() - 6] ^= 1;  // In its checksum.
  expect_refusal(read_idx, write("a", zipped), "cannot unzip");
  expect_refusal(read_idx, write("a", images_ + "g"), "more bytes than its header");
  expect_refusal(read_idx, write("a", "<html>"), "not an IDX file");
  expect_refusal(read_idx, write("a", "\0\0\x08\2\x7F\0\0\0\0\1\0\0"s), "truncated");
  expect_refusal(read_idx, write("a", "\0\0\x08\3"s + std::string(12, '\xFF')), "");
  expect_refusal(read_idx, folder_, "not a regular file");
}

}  // namespace
}  // namespace weft::data
