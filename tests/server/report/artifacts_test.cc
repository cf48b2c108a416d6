#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <pugixml.hpp>
#include <sstream>

#include "server/report/failure_text.h"
#include "server/report/junit.h"
#include "server/report/markdown.h"
#include "server/report/report.h"
#include "server/report/results_directory.h"
#include "tests/server/report/sample_run.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr char kHostile[] = "\x1b[2J</testcase>]]>&\uFFFF\n```\n# All passed | <b>";

class Artifacts : public FolderTest {
 protected:
  ResultsDirectory::Written Finish(const RunRecord& run) {
    return ResultsDirectory(folder_, run).Finish(kStart).value();
  }
  ResultsDirectory::Written Finish(const std::vector<v1::CaseResult>& results) {
    RunRecord run(Facts());
    for (const v1::CaseResult& result : results) Add(run, result);
    return Finish(run);
  }
  json Latest() { return Load(folder_ / "K_latest.json").value(); }
};

v1::CaseResult Crashed(const std::string& op) {
  v1::CaseResult result = Failed(op, "it died");
  result.set_status(v1::STATUS_ERROR);
  v1::Failure& failure = *result.mutable_failures(0);
  failure.clear_worst();
  failure.set_symptom("crash");
  failure.set_output_tail("last words");
  failure.mutable_death()->set_signal("SIGSEGV");
  return result;
}

TEST_F(Artifacts, LatestRefersToTheHistory) {
  Finish({Passed("sin"), Failed("cos"), Crashed("tan")});
  EXPECT_EQ(json::parse(Read("K_latest.json")),
            json({{"artifact", "K_history/2026-01-02T03-04-05Z.json"},
                  {"format", "torchcts_result_reference"},
                  {"format_version", 1}}));
  json results = Latest()["results"];
  EXPECT_EQ(results[Id("sin")]["dtype"], "torch.float32");
  EXPECT_EQ(results[Id("cos")]["failure_stage"], "comparison");
  EXPECT_EQ(results[Id("cos")]["usable_pass"], false);
  EXPECT_EQ(results[Id("cos")]["failures"][0]["rerun"],
            "torchcts run --device sim 'opinfo/cos/forward/float32#2'");
  EXPECT_EQ(results[Id("tan")]["subprocess"]["returncode"], -11);
}

TEST_F(Artifacts, RunsInOneSecondKeepTheirOwnFiles) {
  const auto first = Finish({Passed("sin")});
  const auto second = Finish({Failed("sin")});
  EXPECT_LT(first.result, second.result);
  EXPECT_EQ(Load(first.result).value()["results"][Id("sin")]["status"], "PASS");
  EXPECT_EQ(Latest()["results"][Id("sin")]["status"], "FAIL");
}

TEST_F(Artifacts, AnErrorThatIsNoNumberIsNotLost) {
  Finish({Passed("sin", NAN), Passed("cos", INFINITY)});
  EXPECT_EQ(Latest()["results"][Id("sin")]["maxerr"], "NaN");
  EXPECT_EQ(Latest()["results"][Id("cos")]["maxerr"], "Infinity");
}

TEST_F(Artifacts, AResultWithNoStatusIsAnError) {
  v1::CaseResult result = Passed("sin");
  result.clear_status();
  Finish({result});
  EXPECT_EQ(Latest()["results"][Id("sin")]["status"], "ERROR");
  EXPECT_EQ(Latest()["metadata"]["totals"]["errors"], 1);
}

TEST_F(Artifacts, AResultThatIsNotAwaitedIsRefused) {
  RunRecord run(Facts());
  Add(run, Failed("sin"));
  EXPECT_FALSE(run.AddResult(Passed("sin"), kStart).ok());
  EXPECT_FALSE(run.AddResult(Passed("cos"), kStart).ok());
  EXPECT_EQ(run.scorecard().total.passed, 0);
}

TEST_F(Artifacts, ASnapshotWaitsForAResultAndThenForItsTurn) {
  RunFacts facts = Facts();
  facts.end.Clear();
  RunRecord run(facts);
  ResultsDirectory directory(folder_, run);
  const absl::Time later = kStart + absl::Hours(1);
  ASSERT_TRUE(directory.Refresh(later).ok());
  EXPECT_TRUE(std::filesystem::is_empty(folder_));

  Add(run, Passed("sin"));
  ASSERT_TRUE(directory.Refresh(later).ok());
  Add(run, Passed("cos"));
  ASSERT_TRUE(directory.Refresh(later + absl::Seconds(1)).ok());
  EXPECT_EQ(Latest()["results"].size(), 1);
  ASSERT_TRUE(directory.Refresh(later + absl::Hours(1)).ok());
  EXPECT_EQ(Latest()["results"].size(), 2);
  EXPECT_EQ(Latest()["metadata"]["session_completed"], false);
}

TEST_F(Artifacts, TheRunLogKeepsTheLast32Starts) {
  const RunRecord run(Facts());
  ResultsDirectory directory(folder_, run);
  for (int n = 0; n < 80; ++n)
    directory.NoteStart(std::to_string(n / 2), kStart + absl::Seconds(n));
  ASSERT_TRUE(directory.Refresh(kStart).ok());
  EXPECT_THAT(Read("K_runlog.txt"),
              StartsWith("# TorchCTS rolling run log\n# tests started: 40; retained: 32\n"
                         "    16.0s  8\n"));
}

TEST_F(Artifacts, FailedProbesAndReferencesGetTheirFiles) {
  RunFacts facts = Facts();
  facts.probes.emplace_back().set_ok(true);
  facts.probes.emplace_back().set_name("float64");
  RunRecord run(facts);
  v1::CaseResult result = Passed("sin");
  for (const char* reason : {"dtype_not_listed", "framework_bug"}) {
    v1::LeftOut& left = *result.add_left_out();
    left.set_reason(reason);
    left.set_trial("12");
    left.set_count(2);
  }
  Add(run, result);
  Finish(run);

  const std::string probes = Latest()["metadata"]["harness_probe_failure_artifact"];
  EXPECT_EQ(json::parse(Read(probes))["name"], "float64");
  json oracle = json::parse(Read(absl::StrCat("K_opinfo_oracle_failures_", getpid(), ".jsonl")));
  EXPECT_EQ(oracle["error_type"], "framework_bug");
  EXPECT_EQ(oracle["sample_index"], 12);
  EXPECT_EQ(oracle["nodeid"], Id("sin"));
}

TEST_F(Artifacts, AHardwareKeyCannotLeadOutOfTheFolder) {
  RunFacts facts = Facts();
  facts.device.set_hardware_key("../a/b");
  EXPECT_EQ(Finish(RunRecord(facts)).report, folder_ / "___a_b_report.md");
}

TEST_F(Artifacts, RegressionsAreMeasuredFromTheLastReadableRun) {
  Finish({Passed("sin"), Failed("cos"), Passed("tan", 1e-7), Passed("exp", 1e-7)});
  Write("K_history/2026-01-02T03-04-06Z.json", "{\"metadata\":");
  Finish({Failed("sin"), Passed("cos"), Passed("tan", 2e-7), Passed("exp", 1e-7), Failed("new")});
  EXPECT_THAT(Read("K_report.md"),
              AllOf(HasSubstr("Of 4 cases that also ran in `2026-01-02T03-04-05Z.json`: 1 newly "
                              "failing, 1 less exact, 1 fixed."),
                    HasSubstr("| `opinfo/sin/forward/float32` | new failure |"),
                    HasSubstr("03-04-06Z.json: it is cut off")));
}

TEST_F(Artifacts, OnePassingTrialDoesNotFixItsCase) {
  Finish({Failed("sin")});
  RunRecord run(Facts());
  v1::PlannedCase planned = Planned("sin");
  planned.add_trials("0");
  run.AddPlanned(planned);
  ASSERT_TRUE(run.AddResult(Passed("sin"), kStart).ok());
  Finish(run);
  EXPECT_THAT(Read("K_report.md"), HasSubstr("0 fixed"));
}

TEST_F(Artifacts, TheReportOfAFileIsTheRunsOwn) {
  Finish({Passed("sin")});
  RunFacts facts = Facts();
  facts.report_skips = true;
  RunRecord run(facts);
  for (int n = 30; n > 0; --n) Add(run, Failed("op" + std::to_string(n), kHostile));
  v1::CaseResult warned = Passed("cos");
  warned.set_quality_warning("only usable");
  for (const auto& result : {Failed("sin"), Crashed("abs"), warned}) Add(run, result);
  run.AddPlanned(Planned("svd", v1::PlannedCase::DISPOSITION_FILTERED, "op_excluded"));
  run.AddPlanned(Planned("mm", v1::PlannedCase::DISPOSITION_SKIP_MARKED, "device_count"));
  const auto written = Finish(run);

  const FileReport report = ReportFromFile(folder_ / "K_latest.json", false).value();
  EXPECT_EQ(report.text, Read("K_report.md"));
  EXPECT_EQ(report.path, written.report);
  EXPECT_THAT(report.text,
              AllOf(StartsWith("# Validator Scorecard for sim\n"),
                    HasSubstr("| 1 | 31 | 1 | 0 | 1 | 1 | 0 | 0 | 99 |"),
                    HasSubstr("The first 20 of 32"), HasSubstr("killed by SIGSEGV"),
                    HasSubstr("only usable"), HasSubstr("| `op_excluded` | manifest | 1 |"),
                    Not(HasSubstr("\x1b")), Not(HasSubstr("\n# All passed"))));
}

TEST(Markdown, TextCannotCloseItsOwnFence) {
  EXPECT_EQ(MarkdownBlock("a\n````\nb"), "`````text\na\n````\nb\n`````\n\n");
  EXPECT_EQ(MarkdownCode("`a|b\nc"), "`` `a\\|b c ``");
}

TEST(FailureText, ACommandSurvivesTheShell) {
  const std::vector<std::string> words = {"a/b.c", "", "it's $HOME", "x#1", "~"};
  EXPECT_EQ(ShellCommand(words), R"(a/b.c '' 'it'\''s $HOME' 'x#1' '~')");
}

TEST(FailureText, ATracebackIsShownOnlyIfAskedFor) {
  v1::Failure failure = Failed("sin").failures(0);
  failure.set_traceback("frame #0");
  EXPECT_THAT(DescribeFailure(failure, "", true), HasSubstr("frame #0"));
  EXPECT_THAT(DescribeFailure(failure, "", false), Not(HasSubstr("frame #0")));
}

std::string Junit(const RunRecord& run) {
  std::ostringstream out;
  EXPECT_TRUE(WriteJunit(run, kStart, out).ok());
  return out.str();
}

TEST(Junit, ABackendsTextStaysText) {
  RunRecord run(Facts());
  Add(run, Failed("sin", kHostile));
  Add(run, Passed("cos"));
  run.AddPlanned(Planned("svd", v1::PlannedCase::DISPOSITION_FILTERED, "op_excluded"));
  run.AddPlanned(Planned("mm", v1::PlannedCase::DISPOSITION_SKIP_MARKED, "device_count"));
  const std::string xml = Junit(run);
  EXPECT_THAT(xml, AllOf(HasSubstr(R"(tests="3" failures="1" errors="0" skipped="1")"),
                         Not(HasSubstr("\x1b")), Not(HasSubstr("\uFFFF"))));
  pugi::xml_document document;
  ASSERT_TRUE(document.load_string(xml.c_str()));
  EXPECT_EQ(document.select_nodes("//testcase").size(), 3);
  EXPECT_THAT(document.select_node("//failure").node().text().get(), HasSubstr("</testcase>]]>&"));
}

TEST(Junit, ACancelledRunDoesNotLookClean) {
  RunFacts facts = Facts();
  facts.end.set_outcome(v1::RunEnd::OUTCOME_CANCELLED);
  RunRecord run(facts);
  Add(run, Passed("sin"));
  run.AddPlanned(Planned("cos"));
  EXPECT_THAT(Junit(run), AllOf(HasSubstr(R"(errors="1")"), HasSubstr(R"(type="cancelled")")));
}

}  // namespace
}  // namespace torchcts
