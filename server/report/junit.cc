#include "server/report/junit.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <pugixml.hpp>

#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

// XML cannot hold control characters or these two, not even as references.
std::string XmlText(std::string_view text) {
  return absl::StrReplaceAll(TerminalSafe(text), {{"\uFFFE", "\\ufffe"}, {"\uFFFF", "\\uffff"}});
}

struct TestCase {
  std::string_view suite;
  std::string_view name;
  double seconds = 0;
  // "failure", "error" or "skipped". Null for a pass.
  const char* verdict = nullptr;
  std::string_view type;
  std::string message;
  std::string text;
};

void Write(const TestCase& test, std::ostream& out) {
  pugi::xml_document document;
  pugi::xml_node node = document.append_child("testcase");
  node.append_attribute("classname") = XmlText(test.suite).c_str();
  node.append_attribute("name") = XmlText(test.name).c_str();
  node.append_attribute("time") = absl::StrFormat("%.3f", test.seconds).c_str();
  if (test.verdict != nullptr) {
    pugi::xml_node verdict = node.append_child(test.verdict);
    verdict.append_attribute("type") = XmlText(test.type).c_str();
    verdict.append_attribute("message") = XmlText(test.message).c_str();
    verdict.text() = XmlText(test.text).c_str();
  }
  node.print(out, "  ", pugi::format_default, pugi::encoding_utf8, /*depth=*/2);
}

TestCase Skipped(const v1::CaseInfo& info, std::string_view reason, const std::string& detail) {
  return {.suite = info.suite(),
          .name = info.id(),
          .verdict = "skipped",
          .type = reason,
          .message = absl::StrCat(reason, ": ", detail),
          .text = detail};
}

// "[known] ", "[new] " or "[changed] ", for a case that failed.
std::string BaselineMark(const RunFacts& facts, const std::string& id) {
  if (!facts.baseline) return "";
  const auto found = facts.baseline->differences.find(id);
  if (found == facts.baseline->differences.end()) return "[known] ";
  return absl::StrCat("[", BaselineVerdict::kKindNames[found->second.kind], "] ");
}

TestCase FromBaseline(const BaselineVerdict& verdict) {
  TestCase test{.suite = "torchcts", .name = "baseline"};
  if (verdict.exit_code == 0) return test;
  test.verdict = "failure";
  test.type = "baseline";
  test.message = verdict.differences.empty() ? "the run was cut short, or compared nothing"
                                             : "the run differs from " + verdict.file;
  for (const auto& [id, difference] : verdict.differences) {
    absl::StrAppend(&test.text, BaselineVerdict::kKindNames[difference.kind], " ", id, " - ",
                    difference.detail, "\n");
  }
  return test;
}

TestCase FromResult(const RunRecord& run, const v1::CaseInfo& info, const v1::CaseResult& result) {
  TestCase test{.suite = info.suite(), .name = info.id()};
  if (result.status() == v1::STATUS_SKIP) {
    test = Skipped(info, result.skip_reason(), result.skip_detail());
  } else if (result.status() != v1::STATUS_PASS) {
    const v1::Failure& failure = MainFailure(result);
    test.verdict = result.status() == v1::STATUS_FAIL ? "failure" : "error";
    test.type = failure.error_type();
    test.message = BaselineMark(run.facts(), info.id()) + FailureHeadline(failure);
    test.text = DescribeFailure(failure, run.RerunCommand(info, failure.trial()),
                                /*with_traceback=*/true);
  }
  test.seconds = result.duration_ms() / 1000;
  return test;
}

}  // namespace

absl::Status WriteJunit(const RunRecord& run, absl::Time now, std::ostream& out) {
  const RunFacts& facts = run.facts();
  const Counts& total = run.scorecard().total;
  // A run that failed with no failure to show, or that left cases undone without being asked to.
  const bool cut_short = facts.end.outcome() != v1::RunEnd::OUTCOME_COMPLETED &&
                         facts.end.outcome() != v1::RunEnd::OUTCOME_BUDGET_SPENT &&
                         facts.end.outcome() != v1::RunEnd::OUTCOME_STOPPED_EARLY;
  const bool run_error = cut_short || (facts.end.exit_code() != 0 && total.bad() == 0);
  const int extra = run_error ? 1 : 0;
  const int baselines = facts.baseline ? 1 : 0;
  const int failed_baselines = facts.baseline && facts.baseline->exit_code != 0 ? 1 : 0;

  // The frame is written by hand, so that the cases need not be held in one tree.
  out << absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<testsuites name=\"torchcts\">\n"
      "  <testsuite name=\"torchcts\" tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\""
      " time=\"%.3f\" timestamp=\"%s\">\n",
      total.results() + total.skip_marked + extra + baselines, total.failed + failed_baselines,
      total.errors + extra, total.skipped + total.skip_marked,
      absl::ToDoubleSeconds(now - facts.started), Timestamp(facts.started));
  out << absl::StrFormat(
      "    <properties>\n      <property name=\"contract_source\" value=\"%s\" />\n"
      "    </properties>\n",
      ContractSource(facts.plan_summary.local_contract()));
  RETURN_IF_ERROR(
      run.ForEachResult([&](const v1::PlannedCase& planned, const v1::CaseResult& result,
                            absl::Time) { Write(FromResult(run, planned.info(), result), out); }));
  for (const v1::PlannedCase& planned : run.plan()) {
    if (planned.disposition() == v1::PlannedCase::DISPOSITION_SKIP_MARKED) {
      Write(Skipped(planned.info(), planned.reason(), planned.detail()), out);
    }
  }
  if (facts.baseline) Write(FromBaseline(*facts.baseline), out);
  if (run_error) {
    Write({.suite = "torchcts",
           .name = "run",
           .verdict = "error",
           .type = OutcomeName(facts.end.outcome()),
           .message = facts.end.message(),
           .text = absl::StrCat(run.unfinished(), " planned cases have no result")},
          out);
  }
  out << "  </testsuite>\n</testsuites>\n";
  return absl::OkStatus();
}

}  // namespace torchcts
