// What came of running a trial on one side.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace torchcts {

// The fields of Failure in case.proto that say what is wrong.
struct Finding {
  struct Element {
    std::string index;
    std::string expected;
    std::string actual;
    double rtol = 0;
    double atol = 0;
    std::string category;
    int64_t mismatched = 0;
    int64_t elements = 0;
  };

  std::string symptom;
  std::string message;
  std::string error_type = "AssertionError";
  std::optional<Element> worst;
  std::string traceback;
};

// A returned tensor or number, an argument that the call writes, or a gradient.
struct Output {
  // "result", "indices", "self", "the gradient of weight".
  std::string name;
  // Its place among the schema's returns, or -1.
  int returned = -1;
  // On CPU and contiguous. Undefined for None.
  at::Tensor values;
  // A device with no strides gives neither.
  std::vector<int64_t> strides;
  std::optional<int64_t> offset;
  // The operand whose storage it shares, or -1.
  int alias_of = -1;
  // The operand that it is, or is the gradient of; or -1.
  int operand = -1;
  bool on_device = true;
  // It was a Python number.
  bool is_number = false;
};

struct Outcome {
  // The call raised; or, with the symptom "transfer", placing or reading a tensor did.
  std::optional<Finding> error;
  std::vector<Output> outputs;
  // A stray write, or a changed input.
  std::optional<Finding> damage;
  // On CPU: it drew random numbers.
  bool random = false;
  enum Execution { kNative, kUnknown, kFallback } execution = kNative;
  // The overloads that the device handed to the CPU.
  std::set<std::string> fallbacks;
};

// For an exception of that type, as Python names it.
Finding Raised(const std::string& type, const std::string& message);

// Runs `action`, and describes what it throws.
std::optional<Finding> Catch(const std::function<void()>& action, bool with_traceback = false);

}  // namespace torchcts
