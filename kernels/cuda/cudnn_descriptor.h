#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/handles.h"

namespace weft::cuda {

// The tag under which cuDNN takes a T.
template <typename T>
constexpr cudnnBackendAttributeType_t attribute_type() = delete;
#define WEFT_ATTRIBUTE_TYPE(Type, tag)                           \
  template <>                                                    \
  constexpr cudnnBackendAttributeType_t attribute_type<Type>() { \
    return tag;                                                  \
  }
WEFT_ATTRIBUTE_TYPE(bool, CUDNN_TYPE_BOOLEAN)
WEFT_ATTRIBUTE_TYPE(char, CUDNN_TYPE_CHAR)
WEFT_ATTRIBUTE_TYPE(std::int64_t, CUDNN_TYPE_INT64)
WEFT_ATTRIBUTE_TYPE(float, CUDNN_TYPE_FLOAT)
WEFT_ATTRIBUTE_TYPE(double, CUDNN_TYPE_DOUBLE)
WEFT_ATTRIBUTE_TYPE(const void*, CUDNN_TYPE_VOID_PTR)
WEFT_ATTRIBUTE_TYPE(cudnnHandle_t, CUDNN_TYPE_HANDLE)
WEFT_ATTRIBUTE_TYPE(cudnnDataType_t, CUDNN_TYPE_DATA_TYPE)
WEFT_ATTRIBUTE_TYPE(cudnnConvolutionMode_t, CUDNN_TYPE_CONVOLUTION_MODE)
WEFT_ATTRIBUTE_TYPE(cudnnPointwiseMode_t, CUDNN_TYPE_POINTWISE_MODE)
WEFT_ATTRIBUTE_TYPE(cudnnNanPropagation_t, CUDNN_TYPE_NAN_PROPOGATION)
WEFT_ATTRIBUTE_TYPE(cudnnReduceTensorOp_t, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE)
WEFT_ATTRIBUTE_TYPE(cudnnBackendDescriptor_t, CUDNN_TYPE_BACKEND_DESCRIPTOR)
WEFT_ATTRIBUTE_TYPE(cudnnBackendHeurMode_t, CUDNN_TYPE_HEUR_MODE)
WEFT_ATTRIBUTE_TYPE(cudnnBackendNumericalNote_t, CUDNN_TYPE_NUMERICAL_NOTE)
WEFT_ATTRIBUTE_TYPE(cudnnBackendBehaviorNote_t, CUDNN_TYPE_BEHAVIOR_NOTE)
#undef WEFT_ATTRIBUTE_TYPE

// An object of cuDNN's backend API: attributes are set, it is finalised, and attributes are read.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return descriptor_.get(); }

  template <typename T>
  void set(Name name, const T& value) {
    set_raw(name, attribute_type<T>(), 1, &value);
  }
  void set(Name name, const Descriptor& value);
  template <typename List>
  void set_list(Name name, const List& values) {
    set_raw(name, attribute_type<typename List::value_type>(), values.size(), &*values.begin());
  }

  void finalize();
  // False when cuDNN does not support what is described. Any other failure throws.
  bool try_finalize();

  // A list of at most `limit` values.
  template <typename T>
  std::vector<T> list(Name name, std::size_t limit) const {
    std::vector<T> values(limit);
    values.resize(get_raw(name, attribute_type<T>(), limit, values.data()));
    return values;
  }
  std::int64_t integer(Name name) const { return list<std::int64_t>(name, 1).at(0); }
  std::vector<Descriptor> descriptors(Name name, cudnnBackendDescriptorType_t type,
                                      std::size_t limit) const;

 private:
  void set_raw(Name name, cudnnBackendAttributeType_t type, std::size_t count, const void* values);
  std::size_t get_raw(Name name, cudnnBackendAttributeType_t type, std::size_t limit,
                      void* values) const;

  Owned<cudnnBackendDescriptor_t, cudnn, &Cudnn::cudnnBackendDestroyDescriptor> descriptor_;
};

}  // namespace weft::cuda
