// The overloads that can reach sim.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sim {

using Stack = std::vector<c10::IValue>;

struct Fault;

// Whether `word` is among the space-separated `words`, which may start or end with a `*`.
bool Among(std::string_view word, std::string_view words);

struct Operator {
  explicit Operator(const c10::OperatorHandle& op);

  const std::vector<c10::Argument>& arguments() const { return handle.schema().arguments(); }
  const std::vector<c10::Argument>& returns() const { return handle.schema().returns(); }

  // The position of the first argument with one of these names.
  std::optional<size_t> Find(std::string_view names) const;
  bool Has(std::string_view names) const { return Find(names).has_value(); }
  bool Is(std::string_view families) const { return Among(family, families); }

  c10::OperatorHandle handle;
  // "add_.Tensor", "sin.default".
  std::string name;
  // Shared by overloads, in-place forms and foreach forms: "add".
  std::string family;
  bool random = false;
  std::optional<size_t> generator_argument;
  // False for an explicit composite, which PyTorch splits up unless it has a fault.
  bool has_sim_kernel = false;

  // Takes CPU tensors. Unset: the dispatcher's kernel for CPU.
  std::optional<c10::KernelFunction> host_kernel;
  // Takes sim tensors as they are. If set, it serves while there is no fault.
  std::optional<c10::KernelFunction> device_kernel;

  // Outermost first.
  std::vector<std::shared_ptr<Fault>> faults;
  std::optional<c10::RegistrationHandleRAII> registration;
};

// Sorted by name.
std::deque<Operator>& Operators();

}  // namespace sim
