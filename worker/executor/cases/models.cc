#include "worker/executor/cases/models.h"

#include <algorithm>
#include <map>
#include <set>

#include "worker/executor/base/text.h"
#include "worker/executor/calls/decode.h"
#include "worker/executor/calls/twins.h"
#include "worker/executor/cases/model_inputs.h"
#include "worker/executor/device/footprint.h"
#include "worker/executor/device/host_memory.h"
#include "worker/executor/recording/format.h"
#include "worker/executor/recording/names.h"
#include "worker/executor/vary/design.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

using recording::Entry;

// With the workloads. A recording that was asked for runs at any level.
constexpr int kPackagedLevel = 7;
constexpr double kElementsPerCost = 4096;
// Variations take a few of an operator's small calls; or, failing those, its least large one.
constexpr size_t kVariedCalls = 4;
constexpr double kSmallCall = 0x1p17;
constexpr double kLargestVariedCall = 0x1p22;

struct Model {
  std::string name;
  recording::Recording recording;
  // By the part of a subject's name that follows the model's.
  std::map<std::string, std::vector<const Entry*>> operators;
  int64_t calls = 0;
  bool trains = false;
};

std::string OperatorPartOf(std::string op) {
  if (op.starts_with(kNamespace)) return SubjectName(op);
  std::ranges::replace(op, ':', '_');
  return op;
}

// The reference lasts for ever: a run's own recordings are in a folder of that run.
const Model& ModelNamed(std::string_view name, const Replay& replay) {
  static std::map<std::filesystem::path, Model> models;
  const bool sent = std::ranges::count(replay.sent, name) > 0;
  const std::filesystem::path path =
      (sent ? replay.folder : ShareDir() / recording::kFolder) / Cat(name, recording::kExtension);
  if (const auto known = models.find(path); known != models.end()) return known->second;
  recording::Recording read = recording::Parse(ReadText(path));
  if (!read.problems.empty()) throw std::runtime_error(Cat(path.string(), ": ", read.problems[0]));
  Model& model = models[path] = {std::string(name), std::move(read)};
  for (const Entry& entry : model.recording.entries) {
    model.operators[OperatorPartOf(entry.op)].push_back(&entry);
    model.calls += entry.count;
    model.trains |= entry.backward;
  }
  return model;
}

// The entry's call, with `dtype` wherever it has the model's own.
Json Retyped(const Model& model, const Entry& entry, Dtype dtype) {
  std::map<std::string, std::string> names = {{model.recording.dtype, Cat(DtypeName(dtype))}};
  if (model.recording.dtype == "float32" && dtype == Dtype::Double)
    names["complex64"] = "complex128";
  if (model.recording.dtype == "float64" && dtype == Dtype::Float)
    names["complex128"] = "complex64";
  const auto rename = [&](Json& value) {
    if (value.is_string() && names.contains(value)) value = names[value];
  };
  Json call = entry.call;
  for (Json& tensor : call["tensors"]) rename(tensor["dtype"]);
  for (Json& value : call["args"]) rename(value);
  return call;
}

// Throws, with the reason, if this PyTorch has no schema that the entry fits.
Call DecodeEntry(const Model& model, const Entry& entry, Dtype dtype, const MakeOperand& make) {
  if (FindOperator(entry.op) == nullptr)
    throw std::runtime_error("this PyTorch has no such overload");
  std::optional<Call> call = DecodeCall(Retyped(model, entry, dtype), dtype, make);
  if (!call) throw std::runtime_error("it has a dtype that cannot be replayed");
  if (call->op->rules.Has(Rule::kCpuOnly)) throw std::runtime_error("only CPU is sent this call");
  // A mask is filled with the lowest number of its dtype.
  const Limits limits = LimitsOf(dtype);
  for (size_t i = 0; i < call->args.size() && DtypeName(dtype) != model.recording.dtype; ++i) {
    c10::IValue& value = call->args[i].value;
    if (call->op->params[i].kind == Param::kScalar && value.isDouble() &&
        std::isfinite(value.toDouble())) {
      value = std::clamp(value.toDouble(), limits.lowest, limits.highest);
    }
  }
  return *std::move(call);
}

// Empty if it can be replayed.
std::string WhyUnreplayed(const Model& model, const Entry& entry, Dtype dtype) {
  if (!entry.why.empty()) return entry.why;
  const auto error = Catch([&] { DecodeEntry(model, entry, dtype, SketchModelInput); });
  if (!error) return "";
  return Cat(error->message, " (recorded with PyTorch ", model.recording.pytorch_version, ')');
}

// The argument that makes an attention or a recurrent layer drop at random, or -1.
int DropoutOf(const Call& call) {
  const int place = std::max(call.op->Find("dropout_p"), call.op->Find("dropout"));
  const bool drops =
      place >= 0 && call.args[place].value.isDouble() && call.args[place].value.toDouble() > 0;
  return drops ? place : -1;
}

// A random result can be judged in its form alone, so such a call is replayed without dropout too.
void AddSamples(const Model& model, const Entry& entry, const Settings& settings,
                Subject& subject) {
  const Dtype dtype = subject.dtype;
  const Call sketch = DecodeEntry(model, entry, dtype, SketchModelInput);
  for (const int dropout : std::set{-1, DropoutOf(sketch)}) {
    if (dropout != DropoutOf(sketch) && !entry.gradients.empty()) continue;
    Sample& sample = subject.samples.emplace_back(Cat('s', entry.line, dropout < 0 ? "" : "-p0"));
    sample.call = sketch;
    if (dropout >= 0) sample.call.args[dropout].value = 0.0;
    sample.make = [&model, &entry, &settings, dtype, dropout] {
      const double bytes = static_cast<double>(c10::elementSize(dtype));
      const Footprint footprint = {entry.largest_tensor * bytes, entry.elements * bytes,
                                   kHostCopies * entry.elements * bytes};
      if (const std::string shortfall = Shortfall(footprint, settings); !shortfall.empty())
        throw TooLarge(shortfall);
      RequireHostMemory(static_cast<size_t>(footprint.host));
      Rng rng(Hash(Cat(model.name, entry.line), settings.seed));
      std::vector<at::Tensor> kept;
      Call call = DecodeEntry(model, entry, dtype, [&](const Json& tensor, Dtype as) {
        Operand operand = MakeModelInput(tensor, as, rng);
        if (tensor.contains("values") || tensor.contains("runs")) kept.push_back(operand.values);
        return operand;
      });
      if (dropout >= 0) call.args[dropout].value = 0.0;
      GiveStructure(call, kept, rng);
      return call;
    };
    for (const std::string& name : entry.gradients) {
      for (const int operand : sketch.args[sketch.op->Find(name)].operands) {
        const bool is_new = operand >= 0 && std::ranges::count(sample.differentiate, operand) == 0;
        if (is_new && IsInexact(sketch.operands[operand].values.scalar_type()))
          sample.differentiate.push_back(operand);
      }
    }
  }
}

double ElementsOf(const Call& call) {
  return FootprintOf(call, {}).device / static_cast<double>(sizeof(float));
}

// Those that are varied get their values now.
void ChooseVariable(Subject& subject) {
  std::vector<size_t> places;
  for (size_t i = 0; i < subject.samples.size(); ++i) {
    const Sample& sample = subject.samples[i];
    if (sample.differentiate.empty() && DropoutOf(sample.call) < 0) places.push_back(i);
  }
  if (places.empty()) return;
  const auto size_of = [&](size_t place) { return ElementsOf(subject.samples[place].call); };
  const double least = size_of(std::ranges::min(places, {}, size_of));
  std::erase_if(places, [&](size_t place) {
    return size_of(place) > std::clamp(least, kSmallCall, kLargestVariedCall);
  });
  if (places.empty()) return;
  for (const size_t place : ChooseSamples(subject.samples, places, kVariedCalls, false)) {
    Sample& sample = subject.samples[place];
    std::optional<Call> call;
    if (Catch([&] { call = sample.make(); })) continue;
    // A variation sizes an out= call's targets anew.
    if (call->op->has_out) call = MakeTwin(*call, *call->op);
    if (!call) continue;
    sample.call = *std::move(call);
    subject.variable.push_back(place);
  }
}

// Returns whether any call of the operator can be replayed.
bool ListRecorded(const Model& model, const std::string& part, Dtype dtype, bool was_asked_for,
                  std::vector<CaseInfo>& cases) {
  std::map<std::string, CaseInfo> by_check;
  for (const Entry* entry : model.operators.at(part)) {
    const std::string why = WhyUnreplayed(model, *entry, dtype);
    CaseInfo& info = by_check[!why.empty()               ? recording::kUnreplayedCheck
                              : entry->gradients.empty() ? recording::kPlainCheck
                                                         : recording::kGradientCheck];
    info.op = entry->op;
    info.cost += 1 + static_cast<int>(std::min(entry->elements / kElementsPerCost, 1e4));
    info.model.overload = why.empty() && !entry->kernel.empty() ? entry->kernel : entry->op;
    info.model.calls += entry->count;
    if (why.empty() || !info.not_run_reason.empty()) continue;
    info.not_run_reason =
        entry->why.empty() ? "unavailable_in_pytorch_runtime" : "coverage_strategy_pending";
    info.not_run_detail = Cat("line ", entry->line, ", ", entry->op, ": ", why);
  }
  const bool replays = by_check.size() > by_check.count(recording::kUnreplayedCheck);
  for (auto& [check, info] : by_check) {
    info.suite = recording::kSuite;
    info.check = check;
    info.dtype = DtypeName(dtype);
    info.id = Cat(info.suite, '/', model.name, '.', part, '/', check, '/', info.dtype);
    info.level = was_asked_for ? 1 : kPackagedLevel;
    if (model.trains && !was_asked_for) info.capabilities = {"training"};
    info.overloads = {info.op};
    info.model.recording = model.name;
    info.model.total_calls = model.calls;
    info.model.incomplete = model.recording.exit_code != 0;
    cases.push_back(std::move(info));
  }
  return replays;
}

}  // namespace

void ListPackagedModels(Dtype dtype, std::vector<CaseInfo>& cases) {
  if (!HasDtype("float32 bfloat16 float16", dtype)) return;
  const Replay none;
  for (const std::string_view name : recording::kPackaged) {
    const Model& model = ModelNamed(name, none);
    for (const auto& [part, entries] : model.operators)
      ListRecorded(model, part, dtype, /*was_asked_for=*/false, cases);
  }
}

std::vector<CaseInfo> ListModels(const Settings& settings) {
  // The calls as they were made come first, since the verdict rests on them.
  std::vector<CaseInfo> cases, varied;
  std::vector<std::string> names = settings.replay.packaged;
  names.insert(names.end(), settings.replay.sent.begin(), settings.replay.sent.end());
  for (const std::string& name : names) {
    const Model& model = ModelNamed(name, settings.replay);
    std::vector<Dtype> dtypes = settings.replay.dtypes;
    if (dtypes.empty()) dtypes = {*FindDtype(model.recording.dtype)};
    for (const Dtype dtype : dtypes) {
      for (const auto& [part, entries] : model.operators) {
        if (ListRecorded(model, part, dtype, /*was_asked_for=*/true, cases))
          ListVariations(*LoadModelCalls(Cat(name, '.', part), dtype, settings), varied);
      }
    }
  }
  std::ranges::move(varied, std::back_inserter(cases));
  return cases;
}

std::optional<Subject> LoadModelCalls(const std::string& name, Dtype dtype,
                                      const Settings& settings) {
  const std::string model_name(recording::NameIn(name));
  if (std::ranges::count(recording::kDtypes, DtypeName(dtype)) == 0 || model_name == name ||
      !(recording::IsPackaged(model_name) || std::ranges::count(settings.replay.sent, model_name)))
    return std::nullopt;
  const Model& model = ModelNamed(model_name, settings.replay);
  const auto entries = model.operators.find(name.substr(model_name.size() + 1));
  if (entries == model.operators.end()) return std::nullopt;
  Subject subject{Subject::kModel, dtype, name, entries->second[0]->op};
  // Its inputs are held to the run's limits before they are made, and its results afterwards.
  subject.max_bytes = settings.max_system_memory_mb > 0
                          ? static_cast<size_t>(settings.max_system_memory_mb * 0x1p20 / 8)
                          : size_t{1} << 32;
  for (const Entry* entry : entries->second) {
    if (WhyUnreplayed(model, *entry, dtype).empty()) AddSamples(model, *entry, settings, subject);
  }
  if (subject.samples.empty()) return std::nullopt;
  ChooseVariable(subject);
  return subject;
}

}  // namespace torchcts
