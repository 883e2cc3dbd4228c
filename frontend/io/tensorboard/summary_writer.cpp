#include <weft/tensorboard.h>

#include <array>
#include <boost/nowide/utf/utf.hpp>
#include <ctime>
#include <map>
#include <mutex>
#include <utility>

#include "frontend/io/tensorboard/event_file.h"
#include "frontend/io/tensorboard/events.h"
#include "frontend/io/tensorboard/picture.h"
#include "frontend/tensor/tensor_impl.h"
#include "runtime/base/fork.h"

namespace weft::io {
namespace {

// "runs/Jan02_15-04-05_host", as in PyTorch.
std::filesystem::path default_log_dir() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 64> time{};
  std::strftime(time.data(), time.size(), "%b%d_%H-%M-%S", localtime_r(&now, &parts));
  return format_text("runs/{}_{}", time.data(), tensorboard::host_name());
}

void check_tag(std::string_view function, std::string_view tag) {
  namespace utf = boost::nowide::utf;
  if (tag.empty()) fail("{}: the tag is empty", function);
  for (auto next = tag.begin(); next != tag.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, tag.end()))) {
      fail("{}: the tag {:?} is not valid UTF-8", function, tag);
    }
  }
}

// Runs what is pending, so that a break inside `jit` has the name of the user's call.
void compute_for(const char* function, const Tensor& tensor, std::source_location at) {
  detail::computed_value(detail::impl_of(tensor, function), {function, at});
}

std::string event_of_image(const char* function, std::string_view tag, const Tensor& image,
                           std::int64_t step, const std::string& dataformats,
                           std::source_location at) {
  check_tag(function, tag);
  const std::string subject = format_text("{}: cannot show {} as {:?}", function,
                                          detail::impl_of(image, function).type(), tag);
  const auto layout = naming_errors(subject, {}, [&] {
    return tensorboard::PictureLayout(image.shape(), image.dtype(), dataformats);
  });
  compute_for(function, image, at);
  return tensorboard::image_event(tag, layout.draw(image, at), step);
}

}  // namespace

class SummaryWriter::State {
 public:
  State(std::filesystem::path folder, const SummaryWriterOptions& options)
      : folder_(std::move(folder)) {
    if (folder_.empty()) fail("SummaryWriter: log_dir is empty");
    locked("SummaryWriter", [&] {
      open();
      if (!options.purge_step) return;
      // TensorBoard takes the first such event of a run for its start, and purges at the others.
      for (int i = 0; i < 2; ++i) file_->append(tensorboard::start_event(*options.purge_step));
    });
  }

  const std::filesystem::path& folder() const { return folder_; }

  // `kind` is a literal. TensorBoard shows only the first kind of value that a tag has.
  void add(std::string_view function, std::string_view kind, std::string_view tag,
           std::string_view event) {
    locked(function, [&] {
      const std::string_view first = kinds_.try_emplace(std::string(tag), kind).first->second;
      if (first != kind)
        fail("the tag {:?} has {} already, so it cannot have {}", tag, first, kind);
      if (!file_) open();
      file_->append(event);
    });
  }

  void flush() {
    locked("flush", [&] {
      if (file_) file_->sync();
    });
  }

  void close() {
    locked("close", [&] {
      if (file_) file_->sync();
      file_.reset();
    });
  }

 private:
  template <typename Body>
  void locked(std::string_view function, const Body& body) {
    const std::scoped_lock lock(mutex_);
    naming_errors(function, folder_, body);
  }

  void open() { file_.emplace(folder_).append(tensorboard::version_event()); }

  const std::filesystem::path folder_;
  ForkSafeMutex mutex_;
  std::optional<tensorboard::EventFile> file_;
  std::map<std::string, std::string_view> kinds_;  // By tag.
};

SummaryWriter::SummaryWriter() : SummaryWriter(default_log_dir()) {}

SummaryWriter::SummaryWriter(const std::filesystem::path& log_dir,
                             const SummaryWriterOptions& options)
    : state_(std::make_shared<State>(log_dir, options)) {}

void SummaryWriter::add_scalar(std::string_view tag, double value, std::int64_t step) const {
  check_tag("add_scalar", tag);
  state_->add("add_scalar", "scalars", tag,
              tensorboard::scalar_event(tag, static_cast<float>(value), step));
}

void SummaryWriter::add_scalar(std::string_view tag, const Tensor& value, std::int64_t step,
                               std::source_location at) const {
  const detail::TensorImpl& impl = detail::impl_of(value, "add_scalar");
  if (value.numel() != 1) {
    fail("add_scalar: {:?} needs one element, but the tensor {} has {}", tag, impl.type(),
         value.numel());
  }
  compute_for("add_scalar", value, at);
  add_scalar(tag, value.item<double>(at), step);
}

void SummaryWriter::add_image(std::string_view tag, const Tensor& image, std::int64_t step,
                              const AddImageOptions& options, std::source_location at) const {
  state_->add("add_image", "images", tag,
              event_of_image("add_image", tag, image, step, options.dataformats, at));
}

void SummaryWriter::add_images(std::string_view tag, const Tensor& images, std::int64_t step,
                               const AddImageOptions& options, std::source_location at) const {
  const std::string dataformats = options.dataformats.empty() ? "NCHW" : options.dataformats;
  state_->add("add_images", "images", tag,
              event_of_image("add_images", tag, images, step, dataformats, at));
}

void SummaryWriter::flush() const { state_->flush(); }

void SummaryWriter::close() const { state_->close(); }

const std::filesystem::path& SummaryWriter::log_dir() const { return state_->folder(); }

}  // namespace weft::io
