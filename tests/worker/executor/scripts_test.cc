#include <fstream>
#include <ranges>
#include <set>

#include "tests/worker/executor/support.h"
#include "worker/executor/base/text.h"
#include "worker/executor/references/route.h"
#include "worker/executor/scenarios/scripted.h"
#include "worker/executor/scenes/scene_judge.h"
#include "worker/executor/scenes/script.h"

namespace torchcts {
namespace {

using ::testing::HasSubstr;

std::string TextOf(const Expression& e, const std::string& gap) {
  std::string parts;
  for (const Expression& part : e.parts)
    parts += (parts.empty() ? "" : "," + gap) + TextOf(part, gap);
  const std::string lead = e.label.empty() ? "" : Cat(e.label, gap, '=', gap);
  if (e.kind == Expression::kText) return Cat(lead, '\'', e.text, '\'');
  if (e.kind == Expression::kList) return Cat(lead, '[', gap, parts, gap, ']');
  if (e.kind == Expression::kItem) return Cat(lead, parts, '[', e.text, ']');
  if (e.kind == Expression::kCall) return Cat(lead, e.marked ? "*" : "", e.text, '(', parts, ')');
  return lead + e.text;
}

Expression AnyExpression(int depth, bool may_have_label) {
  const auto name = [] {
    return *rc::gen::element<std::string>("x", "add.Tensor", "_a::b_", "None");
  };
  Expression e{static_cast<Expression::Kind>(*rc::gen::inRange(0, depth > 0 ? 7 : 4))};
  const std::string texts[] = {Cat(*rc::gen::inRange(-99, 99)),
                               *rc::gen::element<std::string>("0.5", "-1e-05", "2.0"),
                               *rc::gen::element<std::string>("", "a, b; [c]"),
                               name(),
                               "",
                               name(),
                               Cat(*rc::gen::inRange(0, 12))};
  e.text = texts[e.kind];
  const int parts = e.kind == Expression::kItem  ? 1
                    : e.kind < Expression::kList ? 0
                                                 : *rc::gen::inRange(0, 4);
  for (int i = 0; i < parts; ++i)
    e.parts.push_back(AnyExpression(depth - 1, e.kind == Expression::kCall));
  e.marked = e.kind == Expression::kCall && *rc::gen::arbitrary<bool>();
  if (may_have_label && *rc::gen::arbitrary<bool>()) e.label = "label";
  return e;
}

RC_GTEST_PROP(ScriptSyntax, ReadsBackWhatWasWritten, ()) {
  const Script script = {AnyExpression(3, true), AnyExpression(3, true)};
  const std::string gap(*rc::gen::inRange(0, 3), ' ');
  RC_ASSERT(ParseScript(Cat(gap, TextOf(script[0], gap), ';', gap, TextOf(script[1], gap), gap)) ==
            script);
}

RC_GTEST_PROP(ScriptSyntax, NamesTheColumnOfWhatItCannotRead, ()) {
  std::string text = TextOf(AnyExpression(3, true), " ");
  text[*rc::gen::inRange<size_t>(0, text.size())] =
      *rc::gen::elementOf(std::string("([)]'*=;,@-\n"));
  const std::optional<Finding> error = Catch([&] { ParseScript(text); });
  if (error) RC_ASSERT(error->message.find(" at column ") != std::string::npos);
}

Record PlayedOnCpu(const Play& play, Dtype dtype = Dtype::Float, const Settings& settings = {}) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  return Perform(play, {settings, nullptr, dtype, dtype});
}

Record PlayedScript(const std::string& text, const Settings& settings = {}) {
  return PlayedOnCpu([&](Scene& scene) { PlayScript(scene, ParseScript(text)); }, Dtype::Float,
                     settings);
}

std::string FirstSymptom(const Record& reference, const Record& actual,
                         const std::string& category = "exact") {
  const Assessment assessment =
      AssessRecord(reference, actual, category, [](int) { return Record(); }, {});
  return assessment.findings.empty() ? "pass" : assessment.findings.front().symptom;
}

TEST(Scripts, JudgeAllThatAResultIs) {
  const std::string x = "x = Rand([2, 3]); ";
  const std::pair<std::string, std::string> different[] = {
      {"rename(x, [@N, @C])", "rename(x, [@N, @H])"},
      {"dim(x)", "numel(x)"},
      {"alias(x)", "to.dtype(x, tested, False, True)"},
      {"to_sparse(x)", "to_sparse.sparse_dim(x, 1)"},
      {"to_sparse(x)", "to_sparse_csr(x)"},
      {"quantize_per_tensor(x, 0.125, 0, qint8)", "quantize_per_tensor(x, 0.125, 1, qint8)"},
      {"_nested_tensor_from_tensor_list([x, x])", "_nested_tensor_from_tensor_list([x, neg(x)])"},
      {"neg_(x)", "abs_(x)"},
      {"Raises(view(x, [5]))", "Raises(view(x, [6]))"}};
  for (const auto& [right, wrong] : different) {
    EXPECT_EQ(FirstSymptom(PlayedScript(x + right), PlayedScript(x + right)), "pass") << right;
    EXPECT_NE(FirstSymptom(PlayedScript(x + right), PlayedScript(x + wrong)), "pass") << wrong;
  }
}

TEST(Scripts, NoticeAChangedInputAndMalformedIndices) {
  EXPECT_EQ(PlayedScript("x = Rand([3]); neg.out(x, out=x)").broken.at(0).symptom, "input_changed");
  EXPECT_EQ(PlayedScript("s = to_sparse(Rand([3])); neg.out(s, out=s)").broken.at(0).symptom,
            "input_changed");
  const Record sparse = PlayedScript(
      "_sparse_csr_tensor_unsafe(Tensor([0, 1]), Tensor([9]), Rand([1]), [1, 2], dtype=tested)");
  EXPECT_EQ(sparse.broken.at(0).symptom, "wrong_layout");
}

TEST(Scripts, LeaveOutWhatThisPyTorchOrTheManifestLacks) {
  for (const char* text : {"no_such(1)", "neg(1)", "neg()", "neg(Rand([1]), 2)", "dim(other=1)"})
    EXPECT_EQ(PlayedScript(text).left_out.value().reason, "unavailable_in_pytorch_runtime") << text;
  const Settings float32 = {.claimed_dtypes = {Dtype::Float}};
  for (const char* text : {"_cast_Half(Rand([1]))", "dim(Rand([1], dtype=int8))"})
    EXPECT_EQ(PlayedScript(text, float32).left_out.value().reason, "dtype_not_listed") << text;
  EXPECT_THAT(PlayedScript("neg(typo)").error.value().message, HasSubstr("no value 'typo'"));
}

bool IsExcluded(const std::string& overload) {
  static const Json file =
      Json::parse(std::ifstream(TORCHCTS_SOURCE_DIR "/contracts/coverage_exclusions.json"));
  return std::ranges::any_of(file["exclusions"],
                             [&](const Json& e) { return e["name"] == overload; });
}

// The last thing that it shows, made wrong. False if it shows nothing.
bool SpoilLast(Record& record) {
  for (Record::Shown& shown : std::views::reverse(record.shown)) {
    at::Tensor& values = shown.output.values;
    if (values.defined() && values.numel() > 0) {
      const at::Tensor wide = Widened(values).clone();
      wide.view({-1})[-1].copy_(wide.view({-1})[-1].abs().lt(1).mul(100));
      values = Cast(wide, values.scalar_type());
      if (values.is_floating_point()) values.view({-1})[-1].add_(50);
      return true;
    }
    if (!shown.fact.empty()) {
      shown.fact += "!";
      return true;
    }
  }
  return false;
}

// For a vendor's overload, this is all that runs without the hardware.
TEST(Scripts, EachFitsItsSchemaAndRejectsAWrongAnswer) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  std::set<std::string> with_reference;
  for (const auto& [overload, scenario] : ScriptedScenarios()) {
    if (!scenario.reference.empty()) with_reference.insert(overload);
    // NNPACK does not start on every processor.
    if (IsExcluded(overload) || overload.starts_with("aten::_nnpack")) continue;
    const Dtype dtype = *std::ranges::find_if(
        TestedDtypes(), [&](Dtype each) { return HasDtype(scenario.dtypes, each); });
    for (const Act& act : scenario.acts) {
      SCOPED_TRACE(act.call);
      const Record reference = PlayedOnCpu(act.play, dtype);
      ASSERT_FALSE(reference.left_out) << reference.left_out->detail;
      ASSERT_FALSE(reference.error) << reference.error->message;
      EXPECT_TRUE(reference.broken.empty());
      Record actual = reference;
      if (SpoilLast(actual)) {
        EXPECT_EQ(FirstSymptom(reference, actual, scenario.category), "wrong_value");
      } else {
        EXPECT_GT(reference.requirements, 0);
      }
    }
  }
  for (const auto& [overload, route] : AllRoutes())
    EXPECT_TRUE(with_reference.contains(overload)) << overload;
}

TEST(Scripts, ThoseThatCpuCannotRunHaveAReference) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  for (const auto& [overload, scenario] : ScriptedScenarios()) {
    const bool on_cpu =
        scenario.gate.empty() || std::ranges::any_of(Split(scenario.gate, '+'), IsCpuGate);
    EXPECT_TRUE(on_cpu || !scenario.reference.empty()) << overload;
  }
}

}  // namespace
}  // namespace torchcts
