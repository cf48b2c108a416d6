#include "worker/executor/shapes/runners.h"

#include <set>

#include "worker/executor/shapes/substitute.h"

namespace torchcts::shapes {
namespace {

constexpr std::string_view kTensorKeys[] = {"sizes", "dtype", "fill", "range",
                                            "share", "axis",  "last", "real"};

// The runner's defaults, with the shape's values over them.
Json ValuesFor(const Json& runner, const Json& shape) {
  Json values = runner.value("defaults", Json::object());
  Words names = WordsOf(TextAt(runner, "needs"));
  for (const std::string& name : names) Member(shape, name);
  for (const auto& entry : values.items()) names.push_back(entry.key());
  for (const auto& entry : shape.items()) RequireAmong("key", entry.key(), names);
  values.update(shape);
  return values;
}

Extent ExtentOf(const Json& tensor, const Dtypes& dtypes) {
  Extent extent{1};
  for (const Json& size : ListAt(tensor, "sizes")) {
    if (!size.is_number_integer() || size.get<double>() < 0)
      Refuse("the sizes ", tensor["sizes"], " must be whole numbers from 0");
    extent.elements *= size.get<double>();
  }
  if (tensor.contains("dtype") && tensor["dtype"] != "tested") {
    const auto dtype = dtypes.find(TextAt(tensor, "dtype"));
    if (dtype == dtypes.end()) Refuse("unknown dtype ", tensor["dtype"]);
    extent.bytes = dtype->second.bytes;
  }
  return extent;
}

void CheckInput(const Json& tensor) {
  for (const auto& entry : tensor.items()) RequireAmong("tensor key", entry.key(), kTensorKeys);
  if (tensor.contains("fill")) RequireAmong("fill", TextAt(tensor, "fill"), kFills);
  const Json range = tensor.value("range", Json::array({0, 0}));
  if (!range.is_array() || range.size() != 2 || !range[0].is_number() || !range[1].is_number())
    Refuse("the range ", range, " must be two numbers");
  const auto rank = static_cast<double>(ListAt(tensor, "sizes").size());
  // A number is a list of itself to nlohmann, and null an empty one.
  for (const Json& axis : tensor.value("axis", Json())) {
    if (!axis.is_number_integer() || axis.get<double>() < -rank || axis.get<double>() >= rank)
      Refuse("the sizes ", tensor["sizes"], " have no axis ", axis);
  }
}

// By argument.
using Layouts = std::map<std::string, Words>;

Layouts ParseLayouts(const std::string& text) {
  Layouts layouts;
  for (const std::string& word : WordsOf(text)) {
    const Words sides = WordsOf(word, '=');
    if (sides.size() != 2) Refuse("the layout \"", word, "\" must be ARGUMENT=LAYOUT");
    RequireAmong("layout", sides[1], kLayouts);
    for (const std::string& argument : WordsOf(sides[0], ','))
      layouts[argument].push_back(sides[1]);
  }
  return layouts;
}

// The first whose "when" holds.
const Json& ChooseCall(const Json& runner, const Json& values) {
  Json asked;
  for (const Json& call : ListAt(runner, "calls")) {
    const Json when = call.value("when", Json::object());
    bool holds = true;
    for (const auto& entry : when.items()) holds &= Member(values, entry.key()) == entry.value();
    if (holds) return call;
    asked.push_back(when);
  }
  Refuse("the runner has no such call; it needs one of ", asked);
}

Call MakeCall(const Json& runner, const Json& shape, const Layouts& layouts, const Dtypes& dtypes) {
  const Json values = ValuesFor(runner, shape);
  const Json& pattern = ChooseCall(runner, values);
  Call call{.opinfo = TextAt(runner, "opinfo"),
            .overload = TextAt(pattern, "op"),
            .backward = runner.value("backward", false),
            .args = Substitute(Member(pattern, "args"), values)};
  for (const auto& entry : call.args.items()) {
    Json& tensor = entry.value();
    if (!tensor.is_object()) continue;
    if (Member(tensor, "sizes").is_null()) {
      tensor = nullptr;
      continue;
    }
    CheckInput(tensor);
    Extent& extent = call.tensors.emplace_back(ExtentOf(tensor, dtypes));
    const auto own = layouts.find(entry.key());
    if (own == layouts.end()) continue;
    tensor["layouts"] = own->second;
    if (std::ranges::count(own->second, "stepped") + std::ranges::count(own->second, "gapped") > 0)
      extent.elements *= 2;
  }
  for (const Json& result : Substitute(ListAt(runner, "results"), values))
    call.tensors.push_back(ExtentOf(result, dtypes));
  for (const Json& held : Substitute(runner.value("workspace", Json::array()), values))
    call.workspace.push_back(ExtentOf(held, dtypes));
  return call;
}

}  // namespace

Memory MemoryOf(const Call& call, int tested_bytes) {
  const auto bytes = [&](const Extent& extent) {
    return extent.elements * (extent.bytes > 0 ? extent.bytes : tested_bytes);
  };
  Memory memory;
  for (const Extent& extent : call.tensors) {
    memory.largest = std::max(memory.largest, bytes(extent));
    memory.tensors += bytes(extent);
  }
  for (const Extent& extent : call.workspace) memory.workspace += bytes(extent);
  return memory;
}

std::vector<Call> CallsOf(const Json& runners, const std::string& runner, const Json& shape,
                          const std::string& layout, const Dtypes& dtypes) {
  const Json& entry = Member(runners, runner);
  const Layouts layouts = ParseLayouts(layout);
  std::vector<Call> calls;
  if (entry.contains("steps")) {
    const Json values = ValuesFor(entry, shape);
    for (const Json& step : ListAt(entry, "steps")) {
      calls.push_back(MakeCall(Member(runners, TextAt(step, "runner")),
                               Substitute(Member(step, "shape"), values), layouts, dtypes));
      calls.back().step = TextAt(step, "name");
    }
  } else {
    calls.push_back(MakeCall(entry, shape, layouts, dtypes));
  }
  if (calls.empty()) Refuse("the runner has no steps");
  std::set<std::string> tensors;
  for (const Call& call : calls) {
    for (const auto& argument : call.args.items()) {
      if (argument.value().is_object()) tensors.insert(argument.key());
    }
  }
  for (const auto& each : layouts) RequireAmong("tensor in the layout", each.first, tensors);
  return calls;
}

}  // namespace torchcts::shapes
