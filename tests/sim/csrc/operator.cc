#include "operator.h"

#include <algorithm>
#include <utility>

#include "device_kernels.h"

namespace sim {
namespace {

// Composites that are not split up. copy_ would hand _copy_from a temporary in place of a lazily
// conjugated target, and addr_ relies on two arguments having one address, which boxing loses.
// The rest call dispatch stubs that only built-in devices have.
constexpr std::string_view kRunWhole =
    "copy_.default addr_.default ldexp.* ldexp_.* mode.values conj_physical_.default "
    "kaiser_window.beta kaiser_window.periodic kaiser_window.default";

bool MatchesPattern(std::string_view word, std::string_view pattern) {
  const bool open_start = pattern.starts_with('*');
  const bool open_end = pattern.ends_with('*');
  if (open_start) pattern.remove_prefix(1);
  if (open_end) pattern.remove_suffix(1);
  if (open_start && open_end) return word.find(pattern) != std::string_view::npos;
  if (open_start) return word.ends_with(pattern);
  return open_end ? word.starts_with(pattern) : word == pattern;
}

std::string FamilyOf(std::string_view base) {
  constexpr std::string_view kForeach = "_foreach_";
  if (base.starts_with(kForeach)) base.remove_prefix(kForeach.size());
  if (base.ends_with('_') && !base.ends_with("__")) base.remove_suffix(1);
  return std::string(base);
}

bool IsExplicitComposite(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd) ||
         op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional);
}

std::deque<Operator> FindOperators() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::vector<c10::OperatorName> names = dispatcher.getAllOpNames();
  std::ranges::sort(names, [](const c10::OperatorName& a, const c10::OperatorName& b) {
    return std::tie(a.name, a.overload_name) < std::tie(b.name, b.overload_name);
  });
  std::deque<Operator> operators;
  for (const c10::OperatorName& name : names) {
    if (!name.name.starts_with("aten::")) continue;
    const std::optional<c10::OperatorHandle> handle = dispatcher.findSchema(name);
    if (!handle) continue;
    const Operator& op = operators.emplace_back(*handle);
    if (!op.has_sim_kernel && !IsExplicitComposite(*handle)) operators.pop_back();
  }
  return operators;
}

}  // namespace

bool Among(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (end > 0 && MatchesPattern(word, words.substr(0, end))) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

Operator::Operator(const c10::OperatorHandle& op) : handle(op) {
  const auto& [qualified, overload] = op.operator_name();
  const std::string base = qualified.substr(qualified.rfind(':') + 1);
  name = base + "." + (overload.empty() ? "default" : overload);
  family = FamilyOf(base);
  generator_argument = Find("generator");
  // Attention and recurrent layers carry the tag too, for a dropout that sim never gives them.
  random = op.hasTag(at::Tag::nondeterministic_seeded) && !Is("*attention* *sdp* *rnn* *lstm*");
  host_kernel = FindHostKernel(name);
  device_kernel = FindDeviceKernel(name);
  // Older PyTorch splits ldexp up above autograd, where a kernel of ours would be in the way.
  const bool whole = Among(name, kRunWhole) &&
                     !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd);
  has_sim_kernel =
      host_kernel || device_kernel || whole || op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

std::optional<size_t> Operator::Find(std::string_view names) const {
  for (size_t i = 0; i < arguments().size(); ++i) {
    if (Among(arguments()[i].name(), names)) return i;
  }
  return std::nullopt;
}

std::deque<Operator>& Operators() {
  static auto* operators = new std::deque<Operator>(FindOperators());
  return *operators;
}

}  // namespace sim
