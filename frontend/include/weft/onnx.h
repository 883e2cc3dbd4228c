/// @file
/// Models in the ONNX format.
#pragma once

#include <weft/device.h>
#include <weft/module.h>
#include <weft/tensor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::detail {
struct OnnxState;
}  // namespace weft::detail

namespace weft::io {

/// What an ONNX file declares of an input or an output.
struct OnnxValueInfo {
  /// Its name in the graph.
  std::string name;
  /// Absent if the file does not say.
  std::optional<DType> dtype;
  /// Likewise. A size that may change is -1.
  std::optional<std::vector<std::int64_t>> shape;
};

/// What load_onnx() gives. Each call goes through the graph and applies Weft's ops, so jit(),
/// gradients and autocast work as for any module. Its parameters and buffers are the file's
/// initialisers, under their names.
///
/// These initialisers are not parameters:
/// - A batch norm's mean and variance are buffers.
/// - Integers, and reals that give a shape or a scale factor, are buffers, or constants if they
///   have at most 64 elements.
/// - A single real is a constant, unless a product, a convolution, PRelu, or a batch or instance
///   norm uses it as a weight.
///
/// nn::quantize() converts the matrices that only MatMul, Gemm and Gather read.
///
/// Inside `jit`, shape arithmetic runs on the host and causes no break. A condition or a size that
/// comes from a tensor's elements does cause one, as do NonZero, Compress, Unique,
/// NonMaxSuppression, RoiAlign and BitCast. Some ops have further limits:
/// - Loop is unrolled, so a long one compiles slowly. Scan, RNN, GRU and LSTM are compiled once.
/// - Random ops follow manual_seed(), and ignore the node's seed.
/// - QLinearConv, MatMulInteger and the like are exact but slow, since they compute in float64.
/// - DFT and STFT are matrix products, whose time is quadratic in the length.
/// - Attention is fused, so a query that may attend to nothing gives zeros and not NaN.
class OnnxModel : public nn::Module {
 public:
  /// For load_onnx().
  explicit OnnxModel(std::unique_ptr<detail::OnnxState> state);
  OnnxModel(OnnxModel&& other) noexcept;
  OnnxModel& operator=(OnnxModel&& other) noexcept;
  ~OnnxModel() override;

  /// Both lists are in the graph's order. Batch norm and dropout follow is_training().
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

  /// @name The graph's inputs and outputs
  /// An input that has an initialiser is not among them.
  /// @{
  const std::vector<OnnxValueInfo>& inputs() const;
  const std::vector<OnnxValueInfo>& outputs() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  /// @}

  void visit_members(nn::MemberVisitor& visitor) const override;

 private:
  std::unique_ptr<detail::OnnxState> state_;
};

/// For load_onnx().
struct LoadOnnxOptions {
  /// Where the parameters and buffers go.
  Device device = Device::cpu();
  /// If not empty, the values to give in place of the graph's outputs, such as the features before
  /// a classifier's head. Nodes and initialisers that they do not need are dropped.
  std::vector<std::string> outputs = {};
};

/// Reads a model, with its external data, which must be in its folder. The result is in eval mode.
/// If the model has ops that Weft lacks, the error lists them all.
OnnxModel load_onnx(const std::filesystem::path& path, const LoadOnnxOptions& options = {});

}  // namespace weft::io
#pragma GCC visibility pop
