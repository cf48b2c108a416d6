#include "server/plan/target.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/plan/case_id.h"

namespace torchcts {
namespace {

// clang-format off
constexpr std::string_view kSuites[] = {
    "opinfo", "operators", "generated", "autograd", "rng", "serialization", "errors", "dtypes",
    "training", "custom", "strides", "compiler", "device_api", "memory", "workloads",
    "multi_device", "stress", "adversarial", "models"};
// clang-format on

// One of our checks, and the pytest function of TorchCTS that does its job.
struct PytestName {
  std::string_view suite;
  std::string_view check;
  std::string_view file;
  std::string_view function;
  // The first of the node id's parameters, where the function has several input conditions.
  std::string_view condition;
};

constexpr PytestName kPytestNames[] = {
    {"opinfo", "forward", "test_opinfo_forward.py", "test_op_forward", "clean"},
    {"opinfo", "has_nan", "test_opinfo_forward.py", "test_op_forward", "has_nan"},
    {"opinfo", "has_inf", "test_opinfo_forward.py", "test_op_forward", "has_inf"},
    {"opinfo", "signed_zero", "test_opinfo_forward.py", "test_op_forward", "signed_zero"},
    {"opinfo", "backward", "test_opinfo_backward.py", "test_op_backward"},
    {"opinfo", "errors", "test_opinfo_errors.py", "test_op_errors"},
    {"generated", "out", "test_out_variants.py", "test_generated_out_variant"},
};

absl::Status SetSuite(std::string_view suite, Target& target) {
  target.suite = suite;
  if (Contains(kSuites, suite)) return absl::OkStatus();
  const std::string_view nearest = NearestName(suite, kSuites);
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown suite ", Quoted(suite), "; ",
      nearest.empty() ? "an id looks like opinfo/add/forward/float32, and -k selects by a word"
                      : SuggestName(suite, kSuites)));
}

absl::Status SetDtype(std::string_view name, Target& target) {
  if (name == "any") {
    target.dtype = name;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Dtype* dtype, ParseDtype(name));
  target.dtype = dtype->name;
  return absl::OkStatus();
}

absl::Status ParseId(std::string_view text, Target& target) {
  const size_t hash = text.find('#');
  const std::vector<std::string_view> parts =
      absl::StrSplit(absl::StripSuffix(text.substr(0, hash), "/"), '/');
  if (parts.size() > 4 || Contains(parts, "")) {
    return absl::InvalidArgumentError("an id is suite/operator/check/dtype, or its first parts");
  }
  RETURN_IF_ERROR(SetSuite(parts[0], target));
  if (parts.size() > 1) target.name = absl::StripPrefix(parts[1], kAtenPrefix);
  if (parts.size() > 2) target.checks.emplace_back(parts[2]);
  target.exact = parts.size() == 4;
  if (target.exact) RETURN_IF_ERROR(SetDtype(parts[3], target));
  if (hash == std::string_view::npos) return absl::OkStatus();
  target.trial = text.substr(hash + 1);
  if (target.exact && !target.trial.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("a trial is named as suite/operator/check/dtype#TRIAL");
}

// What a node id has in brackets: "clean-add-torch.float32" or "aten::add.out[L3]".
absl::Status ParseParameters(std::string_view text, std::span<const PytestName> tests,
                             Target& target) {
  std::vector<std::string_view> parts = absl::StrSplit(text.substr(0, text.find('[')), '-');
  if (!tests[0].condition.empty()) {
    const auto test = std::ranges::find(tests, parts[0], &PytestName::condition);
    if (test == tests.end()) {
      std::vector<std::string_view> conditions;
      for (const PytestName& each : tests) conditions.push_back(each.condition);
      return absl::InvalidArgumentError(absl::StrCat("unknown input condition ", Quoted(parts[0]),
                                                     "; ", SuggestName(parts[0], conditions)));
    }
    target.checks = {std::string(test->check)};
    parts.erase(parts.begin());
  }
  if (parts.empty() || parts.size() > 2 || parts[0].empty()) {
    return absl::InvalidArgumentError("expected an operator and a dtype in the brackets");
  }
  target.name = absl::StripPrefix(parts[0], kAtenPrefix);
  target.any_variant = true;
  target.exact = true;
  return parts.size() == 2 ? SetDtype(parts[1], target) : absl::OkStatus();
}

// "opinfo/test_opinfo_forward.py::test_op_forward[...]", or its first parts.
absl::Status ParseNodeId(std::string_view text, Target& target) {
  using Halves = std::pair<std::string_view, std::string_view>;
  const auto [path, node] = Halves(absl::StrSplit(text, absl::MaxSplits("::", 1)));
  const auto [suite, file] = Halves(absl::StrSplit(path, absl::MaxSplits('/', 1)));
  if (!Contains(kSuites, suite) && NearestName(suite, kSuites).empty()) {
    // A user's own test, whose id has its path.
    target.suite = "custom";
    target.name = absl::StrReplaceAll(absl::StripSuffix(path, ".py"), {{"/", "."}});
    if (!node.empty()) target.checks.push_back(absl::StrReplaceAll(node, {{"::", "."}}));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(SetSuite(suite, target));
  std::vector<PytestName> tests;
  for (const PytestName& test : kPytestNames) {
    if (test.suite != suite || test.file != file) continue;
    tests.push_back(test);
    target.checks.emplace_back(test.check);
  }
  if (tests.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no cases correspond to that file of TorchCTS; use --suite ", suite,
                     " with -k, and list the ids with --collect-only"));
  }
  if (node.empty()) return absl::OkStatus();
  std::string_view parameters = node;
  if (absl::ConsumePrefix(&parameters, tests[0].function)) {
    if (parameters.empty()) return absl::OkStatus();
    if (absl::ConsumePrefix(&parameters, "[") && absl::ConsumeSuffix(&parameters, "]")) {
      return ParseParameters(parameters, tests, target);
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", tests[0].function, " or ", tests[0].function, "[...] after ::"));
}

// Drops the path to TorchCTS's package, which may be anywhere.
std::string_view WithoutPackage(std::string_view text) {
  const std::string folders = absl::StrCat("/", text.substr(0, text.find_first_of("#:")), "/");
  constexpr std::string_view kPackage = "/torchcts/";
  const size_t start = folders.rfind(kPackage);
  if (start == std::string::npos) return absl::StripPrefix(text, "./");
  return text.substr(std::min(text.size(), start + kPackage.size() - 1));
}

}  // namespace

Names SuiteNames() { return kSuites; }

bool Target::Matches(const v1::CaseInfo& info) const {
  return (suite.empty() || suite == info.suite()) && (dtype.empty() || dtype == info.dtype()) &&
         (checks.empty() || std::ranges::find(checks, info.check()) != checks.end()) &&
         (name.empty() || name == OperatorPart(info.id()) || (any_variant && name == info.op()));
}

std::string Target::Id() const {
  return absl::StrCat(suite, "/", name, "/", checks[0], "/", dtype);
}

std::string NodeIdOf(const v1::CaseInfo& info) {
  for (const PytestName& test : kPytestNames) {
    if (test.check != info.check() || test.suite != info.suite()) continue;
    return absl::StrCat("torchcts/", test.suite, "/", test.file, "::", test.function, "[",
                        test.condition, test.condition.empty() ? "" : "-", info.op(),
                        test.suite == "generated" ? absl::StrCat("[L", info.level(), "]")
                                                  : absl::StrCat("-torch.", info.dtype()),
                        "]");
  }
  return "";
}

absl::StatusOr<Target> ParseTarget(std::string_view text) {
  Target target{.text = std::string(text)};
  // Ids that were read from a file may have kept a carriage return.
  const std::string_view trimmed = absl::StripAsciiWhitespace(text);
  const std::string_view rest = WithoutPackage(trimmed);
  if (rest.empty() && !trimmed.empty()) return target;
  const std::string_view path = rest.substr(0, rest.find_first_of("#:"));
  const absl::Status status =
      path.ends_with(".py") ? ParseNodeId(rest, target) : ParseId(rest, target);
  if (status.ok()) return target;
  return absl::InvalidArgumentError(absl::StrCat(Quoted(text), ": ", status.message()));
}

void KeywordSubject(const v1::CaseInfo& info, std::string& words) {
  words.assign(info.id());
  absl::StrAppend(&words, " ", info.op());
  if (info.dtype() != "any") absl::StrAppend(&words, " torch.", info.dtype());
  for (const PytestName& test : kPytestNames) {
    if (test.check != info.check() || test.suite != info.suite()) continue;
    absl::StrAppend(&words, " ", test.file, " ", test.function, "[", test.condition,
                    test.condition.empty() ? "" : "-", info.op(), "-torch.", info.dtype(), "]");
  }
  absl::AsciiStrToLower(&words);
}

}  // namespace torchcts
