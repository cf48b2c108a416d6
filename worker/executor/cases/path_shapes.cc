#include "worker/executor/cases/path_shapes.h"

#include <algorithm>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/decode.h"
#include "worker/executor/cases/path_shape_inputs.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/shapes/corpus.h"

namespace torchcts {
namespace {

constexpr double kBytesPerCost = 16 << 10;
// The host holds the inputs, both sides' results, and a second opinion of each in float64.
constexpr double kPathShapeCopies = 3;

const std::vector<shapes::Row>& PathShapeRows() {
  static const shapes::Corpus corpus = shapes::ReadCorpus(ShareDir() / shapes::kFolder);
  if (corpus.problems.empty()) return corpus.rows;
  throw std::runtime_error(
      Cat(corpus.problems.front(), "; `torchcts path-shapes validate` lists every problem"));
}

bool RunsIn(const shapes::Row& row, Dtype dtype) {
  return std::ranges::count(row.dtypes, DtypeName(dtype)) > 0;
}

// Gradients double what a call holds.
double HeldBytes(const shapes::Call& call, size_t element_bytes, bool backward) {
  const shapes::Memory memory = shapes::MemoryOf(call, static_cast<int>(element_bytes));
  return (memory.tensors + memory.workspace) * (backward ? 2 : 1);
}

CaseInfo DescribePathShape(const shapes::Row& row, const shapes::Call& call, Dtype dtype,
                           bool backward) {
  const size_t bytes = c10::elementSize(dtype);
  const size_t wide_bytes = c10::isComplexType(dtype) ? 16 : 8;
  const double held = HeldBytes(call, bytes, backward);
  CaseInfo info;
  info.suite = row.suite;
  info.op = call.opinfo;
  info.check = backward ? shapes::kBackwardCheck : shapes::kForwardCheck;
  info.dtype = DtypeName(dtype);
  info.id = Cat(info.suite, '/', row.Name(call), '/', info.check, '/', info.dtype);
  info.level = row.level.number;
  if (backward) info.capabilities.emplace_back("training");
  if (row.layout.find("=channels_last") != std::string::npos)
    info.capabilities.emplace_back("channels_last");
  info.overloads = {call.overload};
  info.cost = 1 + static_cast<int>(held / kBytesPerCost);
  info.group = Cat(row.Name(call), '/', info.dtype);
  info.labels = row.Labels();
  info.tensor_mb = shapes::Megabytes(shapes::MemoryOf(call, static_cast<int>(bytes)).largest);
  info.device_memory_mb = shapes::Megabytes(held);
  info.host_memory_mb =
      shapes::Megabytes(kPathShapeCopies * (held + HeldBytes(call, wide_bytes, backward)));
  if (FindOperator(call.overload) == nullptr) {
    info.not_run_reason = "unavailable_in_pytorch_runtime";
    info.not_run_detail = Cat("this PyTorch has no ", call.overload);
  }
  return info;
}

Call BuildPathShape(const shapes::Call& written, Dtype dtype, Rng& rng) {
  Json args = written.args;
  for (Json& argument : args) {
    if (argument.is_object())
      argument = {{"sizes", Json::array()}, {"dtype", argument.value("dtype", "tested")}};
  }
  std::optional<Call> call = DecodeCall({{"op", written.overload}, {"args", args}}, dtype);
  if (!call) throw std::runtime_error(Cat("this PyTorch has no ", written.overload));
  for (Operand& operand : call->operands)
    MakePathShapeInput(written.args.at(call->ParamOf(operand).name), rng, operand);
  return *std::move(call);
}

}  // namespace

void ListPathShapes(Dtype dtype, std::vector<CaseInfo>& cases) {
  for (const shapes::Row& row : PathShapeRows()) {
    if (!RunsIn(row, dtype)) continue;
    for (const shapes::Call& call : row.calls) {
      cases.push_back(DescribePathShape(row, call, dtype, /*backward=*/false));
      if (row.HasBackward(call))
        cases.push_back(DescribePathShape(row, call, dtype, /*backward=*/true));
    }
  }
}

std::optional<Subject> LoadPathShape(const std::string& name, Dtype dtype, uint64_t seed) {
  const std::vector<shapes::Row>& rows = PathShapeRows();
  const auto row = std::ranges::find(rows, name.substr(0, name.find('.')), &shapes::Row::id);
  if (row == rows.end() || !RunsIn(*row, dtype)) return std::nullopt;
  const auto call = std::ranges::find_if(
      row->calls, [&](const shapes::Call& each) { return row->Name(each) == name; });
  if (call == row->calls.end()) return std::nullopt;

  Subject subject{Subject::kPathShape, dtype, name, call->opinfo};
  subject.max_bytes =
      static_cast<size_t>(HeldBytes(*call, c10::elementSize(dtype), /*backward=*/true));
  Rng rng(Hash(name, seed));
  const auto build = [&] { subject.samples.push_back({"s0", BuildPathShape(*call, dtype, rng)}); };
  if (const auto error = Catch(build))
    throw std::runtime_error(Cat(row->origin, ": ", error->message));
  return subject;
}

}  // namespace torchcts
