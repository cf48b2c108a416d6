// The overloads that can reach sim, and what their schemas say about them.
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

bool IsTensorArgument(const c10::Argument& argument);
// An out= argument, or one changed in place.
bool IsTarget(const c10::Argument& argument);
// A tensor argument whose values go into the result: any but an out= argument.
bool IsInput(const c10::Argument& argument);
// An input that holds positions or flags rather than values.
bool IsIndex(const c10::Argument& argument);
bool IsDim(const c10::Argument& argument);
// The argument's type, with any `?` taken off.
c10::TypeKind KindOf(const c10::Argument& argument);

bool IsView(const Operator& op);
bool IsPointwise(const Operator& op);
bool HasTarget(const Operator& op);
bool HasOut(const Operator& op);
bool HasInput(const Operator& op);
// Writes values into tensors, unlike views, `empty` and `resize_`.
bool Computes(const Operator& op);
// Computes, and always the same.
bool IsDeterministic(const Operator& op);
// Is deterministic, from the values of its inputs.
bool ReadsValues(const Operator& op);
// Reads values, and takes inputs of any rank.
bool TakesAnyRank(const Operator& op);
// Reads values, and takes inputs of rank 4 or 5.
bool TakesImages(const Operator& op);

}  // namespace sim
