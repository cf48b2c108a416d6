// All that depends on the version of a compiler or of PyTorch. The worker compiles this file alone
// before it starts a build.
#pragma once

#include <string>
#include <version>

#if !defined(__cpp_lib_ranges) || !defined(__cpp_lib_ssize) || !defined(__cpp_lib_erase_if) || \
    (defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE < 11)
#error "its standard library lacks parts of C++20"
#endif
#if defined(__clang_major__) && !defined(__apple_build_version__) && __clang_major__ < 16
#error "Clang before 16 lacks parts of C++20"
#endif

// The interface of caching allocators, which 2.7 lacks. Where c10/core/CachingDeviceAllocator.h
// leaves it undefined, a template can pass it over.
namespace c10 {
struct DeviceAllocator;
}  // namespace c10

namespace torchcts {

template <class Type>
concept IsDefined = requires { sizeof(Type); };

// Later versions have no named tensors. " [N, C]", or "" if its axes have no names.
template <class Tensor>
std::string NamesOf(const Tensor& tensor) {
  std::string text;
  if constexpr (requires { tensor.names(); }) {
    if (!tensor.has_names()) return text;
    for (const auto& name : tensor.names())
      text.append(text.empty() ? " [" : ", ").append(name.symbol().toUnqualString());
    text += ']';
  }
  return text;
}

template <class Tensor>
Tensor WithoutNames(const Tensor& tensor) {
  if constexpr (requires { tensor.names(); }) {
    if (tensor.has_names()) return tensor.rename({});
  }
  return tensor;
}

}  // namespace torchcts
