// libFuzzer's target for `./dev bench fuzz`. TORCHCTS_FUZZ names the parser. Beyond not crashing,
// what a parser accepts must be usable by the code behind it.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

#include "cli/compare/known_failures.h"
#include "cli/compare/run_outcomes.h"
#include "server/page/run_page.h"
#include "server/plan/keyword.h"
#include "server/report/report.h"
#include "worker/executor/recording/format.h"

namespace torchcts {
namespace {

void Demand(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

void FuzzKeyword(std::string_view text) {
  constexpr std::string_view kSubject = "opinfo/add/forward/float32";
  const absl::StatusOr<KeywordExpression> parsed = KeywordExpression::Parse(text);
  if (!parsed.ok() || parsed->blank()) return;
  // This one may be too deep.
  const auto negated = KeywordExpression::Parse("not (" + std::string(text) + ")");
  Demand(!negated.ok() || negated->Matches(kSubject) != parsed->Matches(kSubject),
         "`not` gives the opposite");
}

void FuzzRecording(std::string_view text) {
  const recording::Recording parsed = recording::Parse(text);
  if (!parsed.problems.empty()) return;
  Demand(!parsed.entries.empty(), "a recording with no problem has an entry");
  for (const recording::Entry& entry : parsed.entries) {
    Demand(!entry.why.empty() || entry.op.starts_with("aten::"), "only ATen is replayed");
    Demand(!entry.call.dump().empty(), "a call can be sent on");
  }
}

void FuzzBaseline(std::string_view text) {
  const absl::StatusOr<KnownFailures> parsed = ParseKnownFailures(text, "file");
  if (!parsed.ok()) return;
  const absl::StatusOr<std::string> written = FormatKnownFailures(*parsed);
  Demand(written.ok(), "what was read can be written");
  const absl::StatusOr<KnownFailures> again = ParseKnownFailures(*written, "file");
  Demand(again.ok() && *again == *parsed, "what was written reads the same");
}

// As `report`, `report --html` and `diff` use it.
void FuzzResult(std::string_view text) {
  const std::filesystem::path path = "input.json";
  std::ofstream(path, std::ios::binary) << text;
  RunPage page;
  const absl::StatusOr<LoadedResult> result =
      LoadResult(path, [&](const CaseRecord& record) { page.Add(record); });
  if (!result.ok()) return;
  Demand(!RenderReport(result->metadata, result->card, result->baseline, true).empty(),
         "a result has a report");
  Demand(!std::move(page).Render(result->metadata, result->card, result->baseline).empty(),
         "a result has a page");
  if (absl::StatusOr<RunOutcomes> run = RunOutcomes::Read(path); run.ok()) {
    Demand(!Describe(run->Find("opinfo/add/forward/float32")).empty(), "a case has an outcome");
  }
}

}  // namespace
}  // namespace torchcts

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const auto fuzz = std::map<std::string_view, void (*)(std::string_view)>{
      {"keyword", torchcts::FuzzKeyword},
      {"recording", torchcts::FuzzRecording},
      {"baseline", torchcts::FuzzBaseline},
      {"result",
       torchcts::FuzzResult}}.at(std::getenv("TORCHCTS_FUZZ"));
  fuzz({data, size});
  return 0;
}
