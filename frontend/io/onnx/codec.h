// What Weft uses of the ONNX project's library. It is implemented in plugin/, a shared library of
// its own that is opened at first use, so that its protobuf never meets that of a user's program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "frontend/io/onnx/model.h"

namespace weft::io::onnx {

// The functions throw standard exceptions rather than Error, since the plugin does not link to
// Weft.
class Codec {
 public:
  virtual ~Codec() = default;

  // Checks each node of a known op against its schema: its numbers of inputs and outputs, and its
  // attributes' names and kinds. The main graph's large initialisers are left as StoredBytes.
  virtual Model parse(const Source& file) const = 0;
  // Runs ONNX's checker, with its type and shape inference, if `check` is set.
  virtual std::string serialize(Model model, bool check) const = 0;
  // Of a model in ONNX's textual syntax.
  virtual Model parse_text(const std::string& text) const = 0;

  // ONNX's name for the type: "FLOAT8E5M2".
  virtual std::string type_name(ElementType type) const = 0;
  // Whether the standard defines the op by other ops.
  virtual bool has_definition(const std::string& op_type, std::int64_t opset) const = 0;
  // That definition, which may depend on the node's attributes and on its inputs' types.
  virtual std::optional<Function> definition(const Node& node, std::int64_t opset,
                                             const std::vector<ValueInfo>& inputs) const = 0;
};

const Codec& codec();

}  // namespace weft::io::onnx

// The plugin's only exported symbol.
extern "C" [[gnu::visibility("default")]] const weft::io::onnx::Codec* weft_onnx_codec();
