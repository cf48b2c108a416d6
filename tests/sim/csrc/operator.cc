#include "operator.h"

#include <algorithm>
#include <utility>

#include "device_kernels.h"

namespace sim {
namespace {

// Explicit composites that call a CPU-only routine without going through the dispatcher, and
// copy_, whose composite would hand a lazily conjugated target to _copy_from as a temporary.
constexpr std::string_view kRunWhole = "copy_.default";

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
  has_sim_kernel = host_kernel || device_kernel || Among(name, kRunWhole) ||
                   op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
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

bool IsTensorArgument(const c10::Argument& argument) {
  const c10::Type* type = argument.type().get();
  while (type->kind() == c10::TypeKind::OptionalType || type->kind() == c10::TypeKind::ListType) {
    type = type->containedTypes()[0].get();
  }
  return type->kind() == c10::TypeKind::TensorType;
}

bool IsTarget(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

bool IsInput(const c10::Argument& argument) {
  return IsTensorArgument(argument) && !argument.is_out();
}

bool IsIndex(const c10::Argument& argument) {
  return IsInput(argument) &&
         Among(argument.name(),
               "index *indices mask condition *offsets offset2bag bag_size *lengths *pivots "
               "sorter targets repeats");
}

bool IsDim(const c10::Argument& argument) {
  return Among(argument.name(), "dim dims dim0 dim1 dim2 dimension axis");
}

c10::TypeKind KindOf(const c10::Argument& argument) {
  const c10::TypePtr& type = argument.real_type();
  return type->kind() == c10::TypeKind::OptionalType ? type->containedTypes()[0]->kind()
                                                     : type->kind();
}

bool IsView(const Operator& op) {
  return std::ranges::any_of(op.arguments(), [](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && !IsTarget(argument);
  });
}

bool IsPointwise(const Operator& op) {
  // Tags are on some overloads only, and on no foreach operator.
  static const auto* families = [] {
    auto* found = new std::vector<std::string>;
    for (const Operator& other : Operators()) {
      if (other.handle.hasTag(at::Tag::pointwise)) found->push_back(other.family);
    }
    std::ranges::sort(*found);
    return found;
  }();
  return std::ranges::binary_search(*families, op.family) && !op.Is("max min equal");
}

bool HasTarget(const Operator& op) { return std::ranges::any_of(op.arguments(), IsTarget); }

bool HasOut(const Operator& op) {
  return std::ranges::any_of(op.arguments(), &c10::Argument::is_out);
}

bool HasInput(const Operator& op) { return std::ranges::any_of(op.arguments(), IsInput); }

bool Computes(const Operator& op) {
  return (HasTarget(op) || std::ranges::any_of(op.returns(), IsTensorArgument)) && !IsView(op) &&
         !op.handle.hasTag(at::Tag::inplace_view) &&
         !op.Is("empty* new_empty* *resize* set _unsafe_view unsafe_split* _efficientzerotensor");
}

bool IsDeterministic(const Operator& op) { return Computes(op) && !op.random; }

bool ReadsValues(const Operator& op) {
  return IsDeterministic(op) && HasInput(op) && !op.Is("*_like new_* zero fill");
}

bool TakesAnyRank(const Operator& op) {
  return ReadsValues(op) &&
         (IsPointwise(op) || std::ranges::any_of(op.arguments(), IsDim) ||
          op.Is("copy _to_copy sum prod mean max min all any median nanmedian nonzero masked_* "
                "index index_put _index_put_impl take put repeat constant_pad_nd *_layer_norm "
                "mse_loss* smooth_l1_loss* huber_loss* binary_cross_entropy* bucketize isin"));
}

bool TakesImages(const Operator& op) {
  return TakesAnyRank(op) ||
         (ReadsValues(op) && op.Is("*2d* *3d* convolution* *batch_norm* *group_norm* *_shuffle "
                                   "*_unshuffle im2col tril triu"));
}

}  // namespace sim
