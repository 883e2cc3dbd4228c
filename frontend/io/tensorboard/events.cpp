#include "frontend/io/tensorboard/events.h"

#include <chrono>
#include <concepts>

#include "frontend/io/tensorboard/event_file.h"

namespace weft::io::tensorboard {
namespace {

// The numbers of each message's fields.
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum SessionLogField { kStatus = 1 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2, kImage = 4 };
enum ImageField { kHeight = 1, kWidth = 2, kColorspace = 3, kEncodedImage = 4 };

// A message in protobuf's wire format. libprotobuf is only linked into the ONNX plugin, and logging
// a number should not load that.
class Message {
 public:
  Message& integer(int field, std::int64_t value) {
    put_key(field, kVarint);
    put_varint(static_cast<std::uint64_t>(value));
    return *this;
  }

  template <std::floating_point Real>
  Message& real(int field, Real value) {
    put_key(field, sizeof(Real) == 4 ? kFixed32 : kFixed64);
    bytes_ += little_endian(value);
    return *this;
  }

  Message& text(int field, std::string_view value) {
    put_key(field, kLengthDelimited);
    put_varint(value.size());
    bytes_ += value;
    return *this;
  }

  Message& message(int field, const Message& value) { return text(field, value.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

  void put_key(int field, WireType type) { put_varint(field << 3 | type); }

  void put_varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

Message event_at(std::int64_t step) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return Message().real(kWallTime, now.count()).integer(kStep, step);
}

std::string summary_event(const Message& value, std::int64_t step) {
  return event_at(step).message(kSummary, Message().message(kValue, value)).bytes();
}

}  // namespace

std::string version_event() { return event_at(0).text(kFileVersion, "brain.Event:2").bytes(); }

std::string start_event(std::int64_t step) {
  constexpr int kStart = 1;
  return event_at(step).message(kSessionLog, Message().integer(kStatus, kStart)).bytes();
}

std::string scalar_event(std::string_view tag, float value, std::int64_t step) {
  return summary_event(Message().text(kTag, tag).real(kSimpleValue, value), step);
}

std::string image_event(std::string_view tag, const Picture& picture, std::int64_t step) {
  Message image;
  image.integer(kHeight, picture.height)
      .integer(kWidth, picture.width)
      .integer(kColorspace, picture.channels)
      .text(kEncodedImage, to_png(picture));
  return summary_event(Message().text(kTag, tag).message(kImage, image), step);
}

}  // namespace weft::io::tensorboard
