// The kinds of fault and of legal difference. Each wraps a CPU kernel, and is one row of a table.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "operator.h"
#include "traits.h"

namespace sim {

class Call;

// The results of a call; nullopt where the call lacks what triggers the fault, and has not run.
using Outcome = std::optional<Stack>;
using Parameters = std::vector<std::string>;

struct Kind {
  std::string_view name;
  Outcome (*run)(const Call&);
  // Whether the kind can change a result of this overload, as far as its name and schema tell.
  bool (*fits)(const Operator&);
  // The parameters that it takes there. If set, an overload with none does not fit.
  Parameters (*parameters)(const Operator&) = nullptr;
  // The dtypes of which a call needs one to trigger it, space-separated. Empty: any.
  std::string_view dtypes;
  // `run` gets the sim tensors, rather than their CPU twins.
  bool on_device = false;
};

// A kind in one overload.
struct Fault {
  Fault(const Kind& of, std::string with) : kind(of), parameter(std::move(with)) {}

  const Kind& kind;
  // Empty: every argument that qualifies, or the kind's usual number.
  std::string parameter;
  // Prints a line when it is first triggered.
  bool traced = false;
  bool legal = false;
  std::atomic<int64_t> triggered = 0;

  // For the kinds that remember earlier calls.
  std::mutex mutex;
  std::map<std::string, c10::IValue> memory;
};

inline constexpr std::string_view kFloats = "float32 float16 bfloat16 float64";

inline bool Always(const Operator& /*op*/) { return true; }

template <bool (*kQualifies)(const c10::Argument&)>
Parameters ArgumentNames(const Operator& op) {
  Parameters names;
  for (const c10::Argument& argument : op.arguments()) {
    if (kQualifies(argument)) names.push_back(argument.name());
  }
  return names;
}

template <int... kNumbers>
Parameters Numbers(const Operator& /*op*/) {
  return {std::to_string(kNumbers)...};
}

// The parts of the table of faults, a file each.
std::span<const Kind> BasicFaults();
std::span<const Kind> LayoutFaults();
std::span<const Kind> MemoryFaults();
std::span<const Kind> ShapeFaults();
std::span<const Kind> ValueFaults();
std::span<const Kind> ArgumentFaults();
std::span<const Kind> RandomFaults();

std::span<const Kind> LegalDifferences();

}  // namespace sim
