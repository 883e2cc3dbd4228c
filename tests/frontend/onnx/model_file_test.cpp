#include "frontend/io/onnx/model_file.h"

#include <weft/weft.h>

#include <filesystem>
#include <string>

#include "frontend/io/onnx/codec.h"
#include "frontend/io/onnx/tensor_data.h"
#include "tests/frontend/io/files.h"
#include "tests/support/errors.h"

namespace weft::io::onnx {
namespace {

namespace fs = std::filesystem;
using OnnxFile = FileTest;

Model model_with_weight(const Tensor& weight) {
  Model model = codec().parse_text(R"(<ir_version: 10, opset_import: ["" : 20]>
      net (float[batch, 32] x) => (float[batch, 32] y) { y = Gemm <alpha = 0.5> (x, w) })");
  model.graph.initializers = {to_tensor_data(weight, "w")};
  return model;
}

// A model whose weight is said to be at `where`.
void write_with_external(const fs::path& path, const ExternalData& where) {
  Model model = model_with_weight(zeros({32, 32}));
  model.graph.initializers[0].external = where;
  write_model(path, model, {.check = false});
}

TEST_F(OnnxFile, KeepsWhatWasWritten) {
  const Tensor weight = randn({32, 32});
  for (const std::uint64_t max_inline_bytes : {1 << 20, 0}) {
    write_model(folder_ / "m.onnx", model_with_weight(weight), {max_inline_bytes});
    EXPECT_EQ(fs::exists(folder_ / "m.onnx.data"), max_inline_bytes == 0);
    const Model model = read_model(folder_ / "m.onnx");
    EXPECT_EQ(model.opsets, (Opsets{{"", 20}}));
    EXPECT_EQ(std::get<float>(model.graph.nodes.at(0).attributes.at("alpha")), 0.5F);
    EXPECT_EQ(model.graph.inputs.at(0).shape->at(0).name, "batch");
    EXPECT_EQ(model.graph.inputs.at(0).shape->at(1).size, 32);
    EXPECT_TRUE(equal(to_tensor(model.graph.initializers.at(0)), weight));
    const TensorData left =
        read_model(folder_ / "m.onnx", {.lazily = true}).graph.initializers.at(0);
    EXPECT_TRUE(left.bytes.empty());
    EXPECT_TRUE(equal(to_tensor(left), weight));
  }
}

TEST_F(OnnxFile, ChecksWhatItWrites) {
  EXPECT_ERROR(write_model(folder_ / "m.onnx", model_with_weight(zeros({32, 32, 2}))),
               "ONNX's checker refuses the model");
  EXPECT_TRUE(fs::is_empty(folder_));
}

TEST_F(OnnxFile, RefusesEveryTruncation) {
  write_model(folder_ / "m.onnx", model_with_weight(zeros({32, 32})));
  const std::string bytes = read(folder_ / "m.onnx");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(parse_model(bytes.substr(0, size)), "truncated") << size;
  }
}

TEST_F(OnnxFile, RefusesFalseSizes) {
  const auto read_with_dims = [&](std::vector<std::int64_t> dims) {
    Model model = model_with_weight(zeros({32, 32}));
    model.graph.initializers[0].dims = std::move(dims);
    write_model(folder_ / "m.onnx", model, {.check = false});
    return read_model(folder_ / "m.onnx");
  };
  EXPECT_ERROR(read_with_dims({1 << 20, 1 << 20}), "4398046511104 bytes, but it has 4096");
  EXPECT_ERROR(read_with_dims({-32, -32}), "tensor 'w' has a negative size");
  EXPECT_ERROR(read_with_dims({1LL << 40, 1LL << 40}), "tensor 'w'");
}

TEST_F(OnnxFile, RefusesAHugeFileUnread) {
  fs::resize_file(write("m.onnx", ""), 1ULL << 36);
  EXPECT_ERROR(read_model(folder_ / "m.onnx"), "an ONNX file has less than 2 GiB");
}

TEST_F(OnnxFile, ChecksNodesAgainstTheirSchemas) {
  Model model = model_with_weight(zeros({32, 32}));
  model.graph.nodes[0].attributes["gamma"] = 1.0F;
  write_model(folder_ / "m.onnx", model, {.check = false});
  EXPECT_ERROR(read_model(folder_ / "m.onnx"), "Unrecognized attribute: gamma");
}

TEST_F(OnnxFile, ReadsNothingOutsideItsFolder) {
  const fs::path outside = write("outside", std::string(4096, '\0'));
  fs::create_directory(folder_ / "model");
  fs::create_symlink(outside, folder_ / "model/link");
  fs::create_directory_symlink(folder_, folder_ / "model/up");
  const fs::path path = folder_ / "model/m.onnx";
  for (const std::string location :
       {"../outside", "a/../../outside", outside.c_str(), "link", "up/outside", ""}) {
    write_with_external(path, {location});
    EXPECT_ERROR(read_model(path), "outside the model's folder") << location;
  }
  write("model/short", "1234");
  write_with_external(path, {.location = "short", .length = 1ULL << 50});
  EXPECT_ERROR(read_model(path), "tensor 'w' in 'short': the file is truncated");
}

TEST_F(OnnxFile, FollowsTheLinksOfAHubCache) {
  fs::create_directories(folder_ / "snapshots/main");
  fs::create_directory(folder_ / "blobs");
  write_with_external(folder_ / "blobs/aa", {"m.data"});
  write("blobs/bb", to_tensor_data(ones({32, 32})).bytes);
  fs::create_symlink("../../blobs/aa", folder_ / "snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/bb", folder_ / "snapshots/main/m.data");
  const Model model = read_model(folder_ / "snapshots/main/m.onnx");
  EXPECT_TRUE(equal(to_tensor(model.graph.initializers.at(0)), ones({32, 32})));
}

}  // namespace
}  // namespace weft::io::onnx
