/// @file
/// Recurrent layers and their cells. Each layer is a scan(), so it is compiled once for any number
/// of steps.
#pragma once

#include <weft/detail/tensor_tree.h>
#include <weft/module.h>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)
namespace weft::nn {

/// What an RNN applies to each new state.
enum class Nonlinearity : std::uint8_t { Tanh, ReLU };

/// The state of an LSTM. Undefined tensors stand for zeros.
struct LSTMState {
  /// The hidden state, which is also the output.
  Tensor h = {};
  /// The cell state.
  Tensor c = {};
};

/// For the cells.
struct RecurrentCellOptions {
  /// Whether there are biases.
  bool bias = true;
  /// For RNNCell only.
  Nonlinearity nonlinearity = Nonlinearity::Tanh;
};

/// What the cells share. A cell takes one step, with an input [batch, input_size] and a state
/// [batch, hidden_size]. Both may leave out the batch, and an undefined state is zeros.
struct RecurrentCell : Module {
  /// [gates * hidden_size, input_size].
  Parameter weight_ih;
  /// [gates * hidden_size, hidden_size].
  Parameter weight_hh;
  /// [gates * hidden_size], or undefined.
  Parameter bias_ih;
  /// Likewise.
  Parameter bias_hh;
  WEFT_MEMBERS(weight_ih, weight_hh, bias_ih, bias_hh)

 protected:
  RecurrentCell(const char* name, int gates, std::int64_t input_size, std::int64_t hidden_size,
                const RecurrentCellOptions& options);
};

/// A step of RNN.
struct RNNCell : RecurrentCell {
  RNNCell(std::int64_t input_size, std::int64_t hidden_size,
          const RecurrentCellOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const;

  /// As it was given.
  Nonlinearity nonlinearity;
};

/// A step of LSTM. Its gates are input, forget, cell and output.
struct LSTMCell : RecurrentCell {
  LSTMCell(std::int64_t input_size, std::int64_t hidden_size,
           const RecurrentCellOptions& options = {});
  LSTMState operator()(const Tensor& input, const LSTMState& hx = {}) const;
};

/// A step of GRU. Its gates are reset, update and new.
struct GRUCell : RecurrentCell {
  GRUCell(std::int64_t input_size, std::int64_t hidden_size,
          const RecurrentCellOptions& options = {});
  Tensor operator()(const Tensor& input, const Tensor& hx = {}) const;
};

/// For RNN, LSTM and GRU.
struct RecurrentOptions {
  /// Each after the first takes the outputs of the one before.
  std::int64_t num_layers = 1;
  /// For RNN only.
  Nonlinearity nonlinearity = Nonlinearity::Tanh;
  /// Whether there are biases.
  bool bias = true;
  /// Whether inputs and outputs are [batch, steps, features], and not [steps, batch, features].
  bool batch_first = false;
  /// In training, the chance of a zero in the outputs of each layer but the last.
  double dropout = 0;
  /// Whether each layer also reads its input backwards. Those outputs follow the others.
  bool bidirectional = false;
  /// For LSTM only: if not 0, the size that `h` is projected to.
  std::int64_t proj_size = 0;
};

/// For a call of RNN, LSTM or GRU.
struct SequenceOptions {
  /// The number of steps of each sequence in the batch, as integers. What follows them is not read,
  /// and its outputs are zeros. The last state is that of each sequence's own end. It does what
  /// packing does in PyTorch. The padding is still computed and then masked, so it takes time.
  Tensor lengths = {};
};

/// What the layers share. A call gives the last layer's outputs, and the last state. A state is
/// [layers * directions, batch, size], and an undefined one is zeros. One sequence may leave out
/// the batch.
class Recurrent : public Module {
 public:
  /// The parameters of one direction of one layer. In the state dict they have PyTorch's names,
  /// such as "weight_ih_l1_reverse".
  struct Weights {
    /// As in RecurrentCell.
    Parameter weight_ih;
    /// Likewise.
    Parameter weight_hh;
    /// Likewise.
    Parameter bias_ih;
    /// Likewise.
    Parameter bias_hh;
    /// [proj_size, hidden_size], or undefined.
    Parameter weight_hr;
  };

  /// By layer, and then by direction.
  std::vector<Weights> weights;

  /// As they were given.
  const RecurrentOptions& options() const { return options_; }
  void visit_members(MemberVisitor& visitor) const override;

 protected:
  /// The number of gates tells the kinds of layer apart.
  Recurrent(const char* name, int gates, std::int64_t input_size, std::int64_t hidden_size,
            const RecurrentOptions& options);
  /// Only an LSTM has `c`.
  std::pair<Tensor, LSTMState> run(const Tensor& input, const LSTMState& initial,
                                   const Tensor& lengths) const;

 private:
  const char* name_;
  int gates_;
  RecurrentOptions options_;
};

/// Elman's network: `h = tanh(W_ih x + b_ih + W_hh h + b_hh)`.
struct RNN : Recurrent {
  RNN(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});
  std::pair<Tensor, Tensor> operator()(const Tensor& input, const Tensor& hx = {},
                                       const SequenceOptions& options = {}) const;
};

/// Long short-term memory.
struct LSTM : Recurrent {
  LSTM(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});
  std::pair<Tensor, LSTMState> operator()(const Tensor& input, const LSTMState& hx = {},
                                          const SequenceOptions& options = {}) const;
};

/// Gated recurrent units.
struct GRU : Recurrent {
  GRU(std::int64_t input_size, std::int64_t hidden_size, const RecurrentOptions& options = {});
  std::pair<Tensor, Tensor> operator()(const Tensor& input, const Tensor& hx = {},
                                       const SequenceOptions& options = {}) const;
};

}  // namespace weft::nn

/// So that an LSTMState can be the carry of a scan(), or pass through a transform.
template <>
struct weft::detail::Tree<weft::nn::LSTMState> {
  static constexpr bool kHasTensors = true;
  static nn::LSTMState map(const nn::LSTMState& state, const auto& function) {
    return {function(state.h), function(state.c)};
  }
};
#pragma GCC visibility pop
