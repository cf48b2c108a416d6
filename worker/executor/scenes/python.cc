#include "worker/executor/scenes/python.h"

#include "worker/executor/base/text.h"
#include "worker/executor/device/python_bridge.h"
#include "worker/executor/judge/tolerance.h"
#include "worker/executor/scenes/scene_judge.h"

namespace torchcts {
namespace {

// The call in progress. Python's callback is a plain function.
struct Conversation {
  Scene& scene;
  std::string answer;
  PythonReply reply;
  std::optional<Finding> error;
  std::optional<NotApplicable> left_out;
  bool returned = false;
}* conversation = nullptr;

// For a user's test, which decides what a mismatch means. Returns what is wrong, if anything.
std::string CompareForTest(const at::Tensor& actual, const at::Tensor& expected,
                           const Json& message, const Scene& scene) {
  const std::string category = message.at("category");
  const std::string name = message.at("dtype");
  const bool float8 = name.starts_with("float8");
  const Dtype dtype = float8 ? Dtype::Float : FindDtype(name).value_or(actual.scalar_type());
  // Such tests were written for TorchCTS, whose atol does not shrink with the result.
  Settings settings = scene.setup().settings;
  Tolerance literal = ToleranceFor(category, dtype, settings);
  if (float8 && category != "exact") {
    const double golden = category == "copy" ? 0.01 : 0.1;
    const double usable = category == "copy" ? golden : 3 * golden;
    literal = {category, {golden, golden}, {usable, usable}};
  }
  if (IsInexact(dtype)) {
    settings.tolerance_overrides.push_back({category,
                                            std::string(DtypeName(dtype)),
                                            {literal.golden.rtol, literal.golden.atol},
                                            {literal.usable.rtol, literal.usable.atol}});
  }
  Record record;
  Scene(scene.setup(), record).Expect("the result", actual, expected, category);
  const Assessment assessment = AssessRecord({.computed_in = dtype}, record, "", {}, settings);
  return assessment.findings.empty() ? "" : assessment.findings.front().message;
}

void Hear(const Json& message, const at::Tensor& tensor, Conversation& talk) {
  const std::string kind = message.at("kind");
  const auto text = [&](const char* key) { return message.at(key).get<std::string>(); };
  if (kind == "show") {
    talk.scene.Show(text("name"), tensor, text("category"));
    talk.scene.record().shown.back().output.on_device |= message.at("anywhere").get<bool>();
  } else if (kind == "give") {
    talk.reply.given.push_back(tensor);
  } else if (kind == "expect") {
    talk.scene.Expect(text("name"), talk.reply.given.back(), tensor, text("category"));
    talk.reply.given.pop_back();
  } else if (kind == "require") {
    talk.scene.Require(message.at("holds"), text("otherwise"), text("symptom").c_str());
  } else if (kind == "computed_in") {
    talk.scene.record().computed_in = FindDtype(text("dtype"));
  } else if (kind == "compare") {
    talk.answer = CompareForTest(talk.reply.given.back(), tensor, message, talk.scene);
    talk.reply.given.pop_back();
  } else if (kind == "left_out") {
    talk.left_out = {text("reason"), text("detail")};
  } else if (kind == "raised") {
    talk.error = Raised(text("type"), text("message"));
    if (talk.error->error_type == "AssertionError") talk.error->symptom = "wrong_behaviour";
    if (talk.error->error_type == "HarnessError") talk.error->symptom = "harness";
    talk.error->traceback = text("traceback");
  } else {
    talk.reply.value = message.at("value");
    talk.returned = true;
  }
}

// With no message it gives the request. No exception may pass through Python's frames.
const char* Exchange(const char* message, c10::TensorImpl* impl) {
  Conversation& talk = *conversation;
  if (message == nullptr) return talk.answer.c_str();
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  const at::Tensor tensor =
      impl == nullptr ? at::Tensor() : at::Tensor(Pointer::unsafe_reclaim_from_nonowning(impl));
  talk.answer.clear();
  std::optional<Finding> error = Catch([&] { Hear(Json::parse(message), tensor, talk); });
  if (error && !talk.error) talk.error = std::move(error);
  return talk.answer.c_str();
}

Json RequestFor(const Scene& scene, const std::string& function, const Json& arguments) {
  const Scene::Setup& setup = scene.setup();
  return {{"function", function},
          {"arguments", arguments},
          {"folder", setup.settings.custom_folder},
          {"scene",
           {{"device", scene.device().str()},
            {"is_reference", setup.device == nullptr},
            {"has_strides", setup.device == nullptr || setup.device->has_strides()},
            {"tested", DtypeName(setup.tested)},
            {"dtype", DtypeName(setup.working)},
            {"seed", setup.seed >> 1},
            {"nudge", setup.nudge},
            {"op", setup.op},
            {"check", setup.check},
            {"trial", setup.trial},
            {"compile_backend", setup.settings.compile_backend}}}};
}

}  // namespace

PythonReply PlayInPython(Scene& scene, const std::string& function, const Json& arguments) {
  Conversation talk{
      scene,
      RequestFor(scene, function, arguments).dump(-1, ' ', false, Json::error_handler_t::replace)};
  conversation = &talk;
  RunInPython(Cat("serve_scenario(", reinterpret_cast<uintptr_t>(&Exchange), ")"));
  conversation = nullptr;
  if (talk.error) throw Finding(*talk.error);
  if (talk.left_out) throw NotApplicable(*talk.left_out);
  if (!talk.returned) throw Finding{"harness", Cat(function, " did not run"), "HarnessError"};
  return std::move(talk.reply);
}

void AddPythonScenarios(Scenarios& all) {
  for (const Json& row : Table("python_scenarios")) {
    const std::vector<std::string> id = Split(row.at("id").get<std::string>(), '/');
    Scenario scenario{.suite = id.at(0),
                      .op = id.at(1),
                      .check = id.at(2),
                      .level = row.at("level"),
                      .needs = row.value("needs", ""),
                      .dtypes = row.value("dtypes", "any"),
                      .kind = row.contains("category") ? Scenario::kCompared : Scenario::kAlone,
                      .category = row.value("category", "exact"),
                      .python = row.at("play"),
                      .python_trials = row.value("list", ""),
                      .each = row.value("each", "")};
    for (const std::string& name : Split(row.value("trials", "s0"), ' ')) {
      scenario.acts.push_back(
          {name, [function = scenario.python](Scene& scene) { PlayInPython(scene, function); }});
    }
    all.push_back(std::move(scenario));
  }
}

}  // namespace torchcts
