#include "frontend/io/onnx/plugin/skimming.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>

namespace weft::io::onnx {
namespace {

namespace streams = google::protobuf::io;
using Wire = google::protobuf::internal::WireFormatLite;

class SourceStream final : public streams::CopyingInputStream {
 public:
  explicit SourceStream(const Source& source) : source_(source) {}

  int Read(void* buffer, int size) override {
    const std::uint64_t start = position_;
    const int count = Skip(size);
    source_.read(start, buffer, count);
    return count;
  }

  int Skip(int count) override {
    const std::uint64_t skipped = std::min<std::uint64_t>(count, source_.size - position_);
    position_ += skipped;
    return static_cast<int>(skipped);
  }

 private:
  const Source& source_;
  std::uint64_t position_ = 0;
};

void expect_intact(bool is_intact) {
  if (!is_intact) throw std::runtime_error("it is truncated, damaged or not an ONNX model");
}

// Parses up to the stream's limit into `message`, but for the field `number`. For each of those it
// calls `read`, with the limit at the field's end.
void parse_except(streams::CodedInputStream& in, google::protobuf::MessageLite& message, int number,
                  const std::function<void()>& read) {
  std::string others;
  {
    streams::StringOutputStream sink(&others);
    streams::CodedOutputStream out(&sink);
    while (const std::uint32_t tag = in.ReadTag()) {
      if (tag != Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED)) {
        expect_intact(Wire::SkipField(&in, tag, &out));
        continue;
      }
      int length = 0;
      expect_intact(in.ReadVarintSizeAsInt(&length) && length <= in.BytesUntilLimit());
      const auto outer = in.PushLimit(length);
      read();
      in.PopLimit(outer);
    }
  }
  expect_intact(in.ConsumedEntireMessage() && message.MergeFromString(others));
}

}  // namespace

std::map<int, StoredBytes> skim_model(const Source& file, pb::ModelProto& model) {
  if (file.size >= std::numeric_limits<int>::max()) {
    throw std::runtime_error("it has " + std::to_string(file.size) +
                             " bytes, but an ONNX file has less than 2 GiB");
  }
  SourceStream source(file);
  streams::CopyingInputStreamAdaptor buffered(&source);
  streams::CodedInputStream in(&buffered);
  static_cast<void>(in.PushLimit(static_cast<int>(file.size)));
  std::map<int, StoredBytes> stored;
  const auto read_initializer = [&] {
    const int position = model.graph().initializer_size();
    pb::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    parse_except(in, tensor, pb::TensorProto::kRawDataFieldNumber, [&] {
      const int length = in.BytesUntilLimit();
      const StoredBytes bytes{file, static_cast<std::uint64_t>(in.CurrentPosition()),
                              static_cast<std::uint64_t>(length)};
      // Of a field that repeats, the last counts.
      stored.erase(position);
      tensor.set_raw_data("");
      if (bytes.length < kMinStoredBytes) {
        expect_intact(in.ReadString(tensor.mutable_raw_data(), length));
      } else {
        stored.emplace(position, bytes);
        expect_intact(in.Skip(length));
      }
    });
  };
  parse_except(in, model, pb::ModelProto::kGraphFieldNumber, [&] {
    parse_except(in, *model.mutable_graph(), pb::GraphProto::kInitializerFieldNumber,
                 read_initializer);
  });
  return stored;
}

}  // namespace weft::io::onnx
