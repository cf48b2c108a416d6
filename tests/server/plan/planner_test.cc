#include "server/plan/planner.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>

#include "proto/shared/status.h"
#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using v1::PlannedCase;

constexpr std::string_view kContract = R"({
  "format_version": 1, "pytorch_version": "2.12.1", "dtypes": ["float32", "float16", "int64"],
  "keys": {"add": "+++", "div.floor_rounding": "+++", "linalg.svd": "+-?"},
  "operators": {"add": "add", "div.floor_rounding": "div", "linalg.svd": "linalg.svd"},
  "witnesses": {},
  "overloads": {"aten::add.out": "+++", "aten::linalg_svd": "+..", "aten::linalg_svd.U": "+.."}})";

class PlannerTest : public testing::Test {
 protected:
  PlannerTest() { SetManifest(""); }

  // A level 3 manifest that claims float32, with these members added or replaced.
  void SetManifest(std::string_view members) {
    json manifest = json::parse(R"({"manifest_version": 1, "device_name": "cpu",
        "capabilities": {}, "supported_dtypes": {"float32": true}})");
    manifest.update(json::parse(absl::StrCat("{", members, "}")));
    spec_.set_manifest_json(manifest.dump());
  }

  v1::CaseInfo& Add(std::string_view id) {
    const v1::CaseInfo info = MakeCase(id);
    return *catalogs_[info.dtype() == "any" ? "float32" : info.dtype()].Add() = info;
  }

  void SetLevels(v1::Selection::LevelMode mode, int min, int max) {
    selection_.set_level_mode(mode);
    selection_.set_min_level(min);
    selection_.set_max_level(max);
  }

  std::vector<std::string> Needed() { return NeededDtypes(spec_, ValidateRunSpec(spec_).value()); }

  // As a coordinator does it.
  absl::StatusOr<Plan> Make() {
    ASSIGN_OR_RETURN(const Manifest manifest, ValidateRunSpec(spec_));
    std::vector<const Catalog*> catalogs;
    for (const std::string& dtype : Needed()) catalogs.push_back(&catalogs_[dtype]);
    return MakePlan(spec_, manifest, device_, catalogs, &contract_);
  }

  PlannedCase Planned(std::string_view id) {
    const Plan plan = Make().value();
    for (const PlannedCase& planned : plan.cases) {
      if (planned.info().id() == id) return planned;
    }
    return {};
  }

  // "RUN", or the disposition and the reason.
  std::string Fate(std::string_view id) {
    const PlannedCase planned = Planned(id);
    const std::string name = PlannedCase::Disposition_Name(planned.disposition());
    return absl::StrCat(absl::StripPrefix(name, "DISPOSITION_"),
                        planned.reason().empty() ? "" : " ", planned.reason());
  }

  std::vector<std::string> IdsToRun() {
    std::vector<std::string> ids;
    const Plan plan = Make().value();
    for (const PlannedCase& planned : plan.cases) {
      if (planned.disposition() == PlannedCase::DISPOSITION_RUN) ids.push_back(planned.info().id());
    }
    return ids;
  }

  v1::RunSpec spec_;
  v1::Selection& selection_ = *spec_.mutable_selection();
  v1::DeviceInfo device_;
  std::map<std::string, Catalog> catalogs_;
  const Contract contract_ = Contract::Parse(kContract).value();
};

TEST_F(PlannerTest, AVendorsCaseNeedsItsGateAndARunOnItsHardware) {
  constexpr std::string_view kId = "generated/conv/reference/float32";
  v1::CaseInfo& info = Add(kId);
  info.set_contract_key("");
  info.set_gate("cuda+rocm");
  info.add_proven_gates("cuda");
  device_.add_gates("mps");
  EXPECT_EQ(Fate(kId), "FILTERED backend_gate_mismatch");
  device_.set_gates(0, "cuda");
  EXPECT_EQ(Fate(kId), "RUN");
  device_.set_gates(0, "rocm");
  EXPECT_EQ(Fate(kId), "FILTERED pending_backend_pack");
  spec_.set_run_pending(true);
  EXPECT_EQ(Fate(kId), "RUN");
}

TEST_F(PlannerTest, TheFirstReasonWins) {
  constexpr std::string_view kId = "multi_device/add/copy/float32";
  v1::CaseInfo& info = Add(kId);
  info.set_contract_key("no such key");
  info.add_capabilities("streams");
  info.add_capabilities("multi_device");
  info.set_large_tensor_mb(100);
  info.set_not_run_reason("framework_bug");
  info.set_level(7);
  spec_.set_max_tensor_size_mb(99);

  SetManifest(R"("supported_dtypes": {"float32": "mul"})");
  EXPECT_EQ(Fate(kId), "FILTERED dtype_regex_filtered");
  SetManifest("");
  EXPECT_EQ(Fate(kId), "FILTERED cpu_contract_unknown");
  info.set_contract_key("add");
  EXPECT_EQ(Fate(kId), "SKIP_MARKED capability_not_declared");
  SetManifest(R"("capabilities": {"streams": true}, "skip_ops": ["add"])");
  EXPECT_EQ(Fate(kId), "SKIP_MARKED device_count");
  device_.set_device_count(2);
  EXPECT_EQ(Fate(kId), "FILTERED op_excluded");
  SetManifest(R"("capabilities": {"streams": true})");
  EXPECT_EQ(Fate(kId), "SKIP_MARKED resource_limit");
  EXPECT_THAT(Planned(kId).detail(), HasSubstr("100 MB"));
  spec_.set_max_tensor_size_mb(100);
  EXPECT_EQ(Fate(kId), "FILTERED framework_bug");
  info.clear_not_run_reason();
  EXPECT_EQ(Fate(kId), "FILTERED semantic_level_gt_requested");
  SetLevels(v1::Selection::LEVEL_MODE_EXACT, 8, 8);
  EXPECT_EQ(Fate(kId), "FILTERED semantic_level_out_of_range");
  SetLevels(v1::Selection::LEVEL_MODE_RANGE, 5, 7);
  EXPECT_EQ(Fate(kId), "RUN");
}

TEST_F(PlannerTest, AnUnclaimedDtypeHasItsReasonWithoutACatalog) {
  SetManifest(R"("supported_dtypes": {"float32": true, "half": false, "float8_e5m2": true})");
  EXPECT_THAT(Needed(), ElementsAre("float32"));
  EXPECT_EQ(Fate("opinfo/div.floor_rounding/forward/float16"), "FILTERED dtype_not_supported");
  EXPECT_EQ(Fate("opinfo/add/forward/int64"), "FILTERED dtype_not_listed");
  EXPECT_THAT(Make()->cases, SizeIs(15 * 3));
  EXPECT_THAT(Make()->summary.notices(), ElementsAre("there are no cases for float8_e5m2"));
}

TEST_F(PlannerTest, TheDtypeFlagNarrowsAndClaims) {
  Add("opinfo/linalg.svd/forward/float16");
  Add("opinfo/linalg.svd/forward/int64");
  Add("opinfo/add/forward/int64");
  for (const char* dtype : {"torch.half", "float16", "long"}) selection_.add_dtypes(dtype);

  EXPECT_THAT(Needed(), ElementsAre("int64", "float16"));
  EXPECT_THAT(Make()->cases, SizeIs(3));
  EXPECT_EQ(Fate("opinfo/add/forward/int64"), "RUN");
  EXPECT_EQ(Fate("opinfo/linalg.svd/forward/float16"), "FILTERED cpu_contract_unsupported");
  EXPECT_EQ(Fate("opinfo/linalg.svd/forward/int64"), "FILTERED cpu_contract_pending");
  EXPECT_THAT(Make()->summary.selection().dtypes(), ElementsAre("float16", "int64"));
  EXPECT_THAT(Make()->settings.claimed_dtypes(), ElementsAre("int64", "float16", "float32"));
}

class OperatorNamesTest : public PlannerTest {
 protected:
  OperatorNamesTest() {
    Add("opinfo/add/forward/float32").add_overloads("aten::add.Tensor");
    Add("generated/add.out/out/float32");
    Add("opinfo/div.floor_rounding/forward/float32");
    Add("opinfo/linalg.svd/forward/float32").add_overloads("aten::linalg_svd");
    Add("generated/linalg_svd.U/out/float32");
    Add("operators/__radd__/primitive/float32").add_overloads("aten::add.Tensor");
  }

  // A character for each case above: "x" if it runs under this manifest.
  std::string Running(std::string_view members) {
    SetManifest(members);
    std::string marks;
    for (const v1::CaseInfo& info : catalogs_["float32"]) {
      marks += Fate(info.id()) == "RUN" ? 'x' : '.';
    }
    return marks;
  }
};

TEST_F(OperatorNamesTest, SkipOpsTakesEverySpellingOfAName) {
  const std::pair<const char*, const char*> cases[] = {
      {"add", "..xxxx"},
      {"aten::add", "..xxx."},
      {"add.out", "x.xxxx"},
      {"aten::add.out", "x.xxxx"},
      {"div", "xx.xxx"},
      {"div.floor_rounding", "xx.xxx"},
      {"linalg.svd", "xxx..x"},
      {"linalg_svd", "xxx..x"},
      {"aten.linalg_svd", "xxx..x"},
      {"ad", "xxxxxx"},
  };
  for (const auto& [name, marks] : cases) {
    EXPECT_EQ(Running(absl::StrCat(R"("skip_ops": [")", name, R"("])")), marks) << name;
  }
}

TEST_F(OperatorNamesTest, ARegexSeesAnOverloadWithAndWithoutItsNamespace) {
  const std::pair<const char*, const char*> cases[] = {
      {"^add", "xx...."},        {"^aten::add", ".x...."},        {"^div$", "..x..."},
      {"^(?!linalg)", "xxx..x"}, {"^(?!aten::linalg)", "xxxx.x"},
  };
  for (const auto& [regex, marks] : cases) {
    EXPECT_EQ(Running(absl::StrCat(R"("supported_dtypes": {"float": ")", regex, R"("})")), marks)
        << regex;
  }
}

TEST_F(OperatorNamesTest, ANameOrRegexThatFitsNothingIsANotice) {
  SetManifest(R"("skip_ops": ["linalg.sdv", "aten::add", "div"], "manifest_version": 2,
                 "capabilities": {"ieee754": ["add", "^nothing"]})");
  EXPECT_THAT(Make()->summary.notices(),
              ElementsAre(HasSubstr("manifest_version"),
                          HasSubstr(R"("linalg.sdv"; did you mean "linalg.svd"?)"),
                          HasSubstr(R"("^nothing" matches no operator)")));
}

TEST_F(PlannerTest, Ieee754CasesObeyItsRegexes) {
  Add("opinfo/add/has_nan/float32").add_capabilities("ieee754");
  Add("opinfo/linalg.svd/has_nan/float32").add_capabilities("ieee754");
  EXPECT_THAT(IdsToRun(), SizeIs(2));
  SetManifest(R"("capabilities": {"ieee754": ["^mul", "svd"]})");
  EXPECT_THAT(IdsToRun(), ElementsAre("opinfo/linalg.svd/has_nan/float32"));
  EXPECT_EQ(Fate("opinfo/add/has_nan/float32"), "SKIP_MARKED capability_not_declared");
}

TEST_F(PlannerTest, ACostlyRegexFailsThePlan) {
  Add(absl::StrCat("strides/", std::string(60, 'x'), "/offset/float32"));
  SetManifest(R"("supported_dtypes": {"float32": "(x+x+)+y"})");
  EXPECT_THAT(Make().status().message(), HasSubstr("too costly"));
}

TEST_F(PlannerTest, ALargeCaseRunsInItsNarrowestRunnableDtype) {
  SetManifest(R"("supported_dtypes": {"bool": true, "int8": "mul", "int16": true, "half": true,
                                      "float32": true})");
  for (const char* dtype : {"bool", "int8", "int16", "float16", "float32"}) {
    Add(absl::StrCat("stress/add/huge/", dtype)).set_large_tensor_mb(10);
  }
  EXPECT_THAT(IdsToRun(), ElementsAre("stress/add/huge/float16"));
  EXPECT_EQ(Fate("stress/add/huge/float32"), "FILTERED covered_by_narrower_dtype");

  selection_.add_targets("stress");
  selection_.add_targets("stress/add/huge/float32");
  EXPECT_THAT(IdsToRun(), ElementsAre("stress/add/huge/float16", "stress/add/huge/float32"));
}

TEST_F(PlannerTest, AWholeIdOverridesOnlyTheDefaultLevel) {
  constexpr std::string_view kId = "strides/add/offset/float32";
  Add(kId).set_level(5);
  Add("opinfo/add/backward/float32").add_capabilities("training");
  selection_.add_targets("strides/add");
  EXPECT_EQ(Fate(kId), "FILTERED semantic_level_gt_requested");
  selection_.set_targets(0, kId);
  EXPECT_EQ(Fate(kId), "RUN");
  SetLevels(v1::Selection::LEVEL_MODE_CUMULATIVE, 1, 3);
  EXPECT_EQ(Fate(kId), "FILTERED semantic_level_gt_requested");
  selection_.set_targets(0, "opinfo/add/backward/float32");
  EXPECT_EQ(Fate("opinfo/add/backward/float32"), "SKIP_MARKED capability_not_declared");
}

TEST_F(PlannerTest, TrialsOfOneCaseAreMergedAndNeedOnlyItsDtype) {
  const std::string id = Add("opinfo/add/forward/float32").id();
  SetManifest(R"("supported_dtypes": {"float32": true, "float16": true})");
  for (const char* trial : {"#7", "#2", "#7"}) selection_.add_targets(id + trial);
  EXPECT_THAT(Needed(), ElementsAre("float32"));
  EXPECT_THAT(Planned(id).trials(), ElementsAre("2", "7"));

  selection_.add_targets("opinfo/add");
  EXPECT_THAT(Needed(), ElementsAre("float16", "float32"));
  EXPECT_THAT(Planned(id).trials(), IsEmpty());
}

TEST_F(PlannerTest, ATargetThatNamesNoCaseIsAnErrorWithTheWayOut) {
  Add("opinfo/add/forward/float32");
  Add("opinfo/div.floor_rounding/forward/float32");
  const std::pair<const char*, const char*> cases[] = {
      {"opinfo/ad/foward/float32", R"(did you mean "opinfo/add/forward/float32"?)"},
      {"opinfo/div", R"(did you mean "opinfo/div.floor_rounding"?)"},
      {"opinfo/add/backward/float64", "add --dtype float64"},
      {"compiler", "--collect-only"},
  };
  for (const auto& [target, advice] : cases) {
    selection_.clear_targets();
    selection_.add_targets(target);
    EXPECT_EQ(Make().status().code(), absl::StatusCode::kInvalidArgument) << target;
    EXPECT_THAT(Make().status().message(), AllOf(HasSubstr(target), HasSubstr(advice)));
  }
}

TEST_F(PlannerTest, DeselectedCasesAreCountedAndListedOnlyByShowSkips) {
  for (const char* id : {"opinfo/add/forward/float32", "opinfo/add/has_nan/float32",
                         "opinfo/linalg.svd/forward/float32", "training/adamw/step/any"}) {
    Add(id);
  }
  selection_.add_dtypes("float32");
  selection_.set_suite("opinfo");
  selection_.set_keyword("add");
  selection_.add_deselect("opinfo/add/has_nan");
  selection_.add_deselect("opinfo/gone");

  const Plan plan = Make().value();
  std::vector<std::string> counts;
  for (const v1::PlanCount& count : plan.summary.counts()) {
    counts.push_back(absl::StrCat(count.suite(), " ", count.reason(), " ", count.cases()));
  }
  EXPECT_THAT(plan.cases, SizeIs(1));
  EXPECT_THAT(counts,
              ElementsAre("opinfo  1", "opinfo deselected_by_keyword 1",
                          "opinfo deselected_explicitly 1", "training deselected_by_suite 1"));
  EXPECT_THAT(plan.summary.notices(), ElementsAre(HasSubstr("\"opinfo/gone\" names no case")));

  spec_.set_mode(v1::RunSpec::MODE_SHOW_SKIPS);
  EXPECT_EQ(Fate("training/adamw/step/any"), "DESELECTED deselected_by_suite");
}

TEST_F(PlannerTest, SettingsCarryTheManifestAndTheFlags) {
  SetManifest(R"("ieee754_seed": 5, "max_samples": 2, "capabilities": {"training": true},
      "supported_dtypes": {"float32": true, "half": "mm"}, "hardware": {"oom_recoverable": false},
      "resource_limits": {"max_tensor_size_mb": 64, "max_device_memory_mb": 100},
      "tolerance_overrides": {"fft:half": [1, 2]})");
  spec_.set_no_fallback(true);
  const v1::RunSettings settings = Make()->settings;
  EXPECT_EQ(settings.seed(), 5);
  EXPECT_EQ(settings.max_samples(), 2);
  EXPECT_EQ(settings.max_samples_ieee754(), 3);
  EXPECT_THAT(settings.capabilities(), ElementsAre("inference", "training", "ieee754"));
  EXPECT_THAT(settings.claimed_dtypes(), ElementsAre("float32"));
  EXPECT_EQ(settings.tolerance_overrides_size(), 1);
  EXPECT_TRUE(settings.restart_after_oom());
  EXPECT_TRUE(settings.no_fallback());
  EXPECT_EQ(settings.max_tensor_size_mb(), 64);
  spec_.set_max_tensor_size_mb(500);
  EXPECT_EQ(Make()->settings.max_tensor_size_mb(), 500);
  EXPECT_EQ(settings.max_device_memory_mb(), 100);
  EXPECT_EQ(settings.cleanup_threshold_pct(), 80);
}

TEST_F(PlannerTest, AMemoryLimitIsTheLesserOfItsCapAndItsSize) {
  device_.set_device_memory_gb(4);
  device_.set_system_memory_gb(8);
  EXPECT_EQ(Make()->settings.max_device_memory_mb(), 4096);
  EXPECT_EQ(Make()->settings.max_system_memory_mb(), 8192);
  SetManifest(R"("hardware": {"device_memory_gb": [1, 6], "system_memory_gb": 16},
      "resource_limits": {"max_device_memory_mb": 2000, "max_system_memory_mb": 20000})");
  EXPECT_EQ(Make()->settings.max_device_memory_mb(), 1024);
  EXPECT_EQ(Make()->settings.max_system_memory_mb(), 16384);
  device_.set_device_index(1);
  EXPECT_EQ(Make()->settings.max_device_memory_mb(), 2000);
  spec_.set_max_device_memory_mb(9000);
  EXPECT_EQ(Make()->settings.max_device_memory_mb(), 6144);
}

TEST_F(PlannerTest, SharedMemoryMustHoldBothSidesNeeds) {
  constexpr std::string_view kId = "stress/add/huge/float32";
  v1::CaseInfo& info = Add(kId);
  info.set_device_memory_mb(600);
  info.set_host_memory_mb(600);
  device_.set_system_memory_gb(1);
  EXPECT_EQ(Fate(kId), "RUN");
  SetManifest(R"("hardware": {"memory_model": "unified"})");
  EXPECT_THAT(Planned(kId).detail(), AllOf(HasSubstr("needs 1200 MB"), HasSubstr("is 1024 MB")));
  SetManifest("");
  device_.set_device_name("cpu");
  EXPECT_EQ(Fate(kId), "SKIP_MARKED resource_limit");
  info.set_level(8);
  EXPECT_EQ(Fate(kId), "FILTERED semantic_level_gt_requested");
}

TEST_F(PlannerTest, CollectingAContractRunsEveryDefiningCase) {
  Add("opinfo/new_operator/forward/complex32").set_level(8);
  Add("opinfo/add/has_nan/float32");
  Add("opinfo/add/forward/uint64").set_not_run_reason("cpu_contract_unsupported");
  spec_.set_mode(v1::RunSpec::MODE_COLLECT_CONTRACT);
  spec_.clear_manifest_json();

  EXPECT_THAT(Needed(), SizeIs(16));
  EXPECT_THAT(IdsToRun(), ElementsAre("opinfo/new_operator/forward/complex32"));
  EXPECT_EQ(Fate("opinfo/add/forward/uint64"), "FILTERED cpu_contract_unsupported");
  EXPECT_EQ(Make()->settings.max_samples(), 0);
  EXPECT_THAT(Make()->settings.claimed_dtypes(), IsEmpty());
}

TEST_F(PlannerTest, SyncingRecordsTheSelectedDtypesOrAll) {
  spec_.set_mode(v1::RunSpec::MODE_SYNC_SAMPLES);
  EXPECT_THAT(Needed(), SizeIs(16));
  selection_.add_dtypes("half");
  EXPECT_THAT(Needed(), ElementsAre("float16"));
  selection_.add_dtypes("float8_e5m2");
  EXPECT_THAT(ValidateRunSpec(spec_).status().message(), HasSubstr("no samples are recorded"));
}

TEST_F(PlannerTest, ValidationListsEveryProblem) {
  SetManifest(R"("device_count": 0)");
  selection_.set_keyword("a b");
  selection_.set_suite("strids");
  selection_.add_dtypes("float33");
  selection_.add_deselect("opinfo/add/forward/float32#1");
  SetLevels(v1::Selection::LEVEL_MODE_RANGE, 5, 3);
  spec_.set_trial_timeout_seconds(-1);
  const absl::Status status = ValidateRunSpec(spec_).status();
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(status.message(),
              AllOf(HasSubstr("device_count"), HasSubstr("column 3"), HasSubstr("\"strides\"?"),
                    HasSubstr("\"float32\"?"), HasSubstr("whole cases"), HasSubstr("5:3"),
                    HasSubstr("--subprocess-timeout")));
}

TEST_F(PlannerTest, ATriageHasWhatItsEarlierCasesNeed) {
  selection_.add_targets("opinfo/add/forward/float32");
  spec_.mutable_custom_code()->add_test_dirs()->set_name("mine");
  v1::TriageRequest& triage = *spec_.mutable_triage();
  triage.set_repeats(3);
  triage.add_earlier_cases("strides/add/offset/int64#s0/offset");
  EXPECT_THAT(Needed(), testing::UnorderedElementsAre("float32", "int64"));
  EXPECT_FALSE(Make().value().settings.has_custom_code());
  triage.add_earlier_cases("custom/mine.test_it/test_it/any");
  EXPECT_TRUE(Make().value().settings.has_custom_code());

  triage.add_suspects()->add_earlier(2);
  EXPECT_THAT(Make().status().message(), HasSubstr("a place in earlier_cases"));
  triage.add_earlier_cases(std::string(1 << 20, 'x'));
  EXPECT_THAT(Make().status().message(), HasSubstr("split it"));
}

TEST_F(PlannerTest, NothingRunsWithoutInference) {
  SetManifest(R"("capabilities": {"inference": false})");
  EXPECT_EQ(ValidateRunSpec(spec_).status().code(), absl::StatusCode::kFailedPrecondition);
}

}  // namespace
}  // namespace torchcts
