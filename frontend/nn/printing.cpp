// A module as text.
#include <weft/module.h>
#include <boost/algorithm/string/erase.hpp>
#include <boost/core/demangle.hpp>
#include <ostream>
#include <typeinfo>
#include "runtime/base/check.h"

namespace weft::nn {
namespace {

class Printer final : MemberVisitor {
 public:
  Printer(std::ostream& stream, const Module& module, const std::string& indent) {
    module.visit_members(*this);
    std::string type = boost::core::demangle(typeid(module).name());
    for (const char* scope : {"weft::nn::", "weft::", "(anonymous namespace)::"})
      boost::erase_all(type, scope);
    stream << type << '(';
    if (children_.empty()) {
      for (std::size_t i = 0; i < tensors_.size(); ++i)
        stream << (i == 0 ? "" : ", ") << tensors_[i];
    } else {
      for (const std::string& tensor : tensors_) stream << '\n' << indent << "  " << tensor;
      for (const auto& [name, child] : children_) {
        stream << '\n' << indent << "  (" << name << "): ";
        const Printer inner(stream, *child, indent + "  ");
      }
      stream << '\n' << indent;
    }
    stream << ')';
  }

 private:
  void add(std::string_view name, const Tensor& tensor) {
    if (tensor.defined())
      tensors_.push_back(format_text("{}: {}{}", name, tensor.dtype(), tensor.shape()));
  }
  void visit(std::string_view name, const Parameter& parameter) override { add(name, parameter); }
  void visit(std::string_view name, const Buffer& buffer) override { add(name, buffer); }
  void visit(std::string_view name, const Module& child) override {
    children_.emplace_back(name, &child);
  }

  std::vector<std::string> tensors_;
  NamedModules<const Module> children_;
};

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  const Printer printer(stream, module, "");
  return stream;
}

}  // namespace weft::nn
