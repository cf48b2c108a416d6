#include "worker/agent/samples.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <google/protobuf/json/json.h>

#include <set>

#include "proto/shared/custom_tests.h"
#include "proto/shared/log.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "worker/executor/recording/names.h"

namespace torchcts {

absl::StatusOr<std::string> Samples::EnsureCorpus(const std::string& dtype, bool force,
                                                  Reporter& reporter) {
  if (!force) {
    ASSIGN_OR_RETURN(const v1::ExecutorReply::CorpusFile file, CheckCorpus(dtype));
    if (!file.digest().empty()) return file.digest();
    force = !file.damage().empty();
    if (force) {
      reporter.AddNotice(absl::StrFormat(
          "the cached %s samples are unusable (%s); recording them again", dtype, file.damage()));
    }
  }
  RETURN_IF_ERROR(Record(dtype, force, reporter));
  ASSIGN_OR_RETURN(const v1::ExecutorReply::CorpusFile file, CheckCorpus(dtype));
  if (!file.digest().empty()) return file.digest();
  return absl::InternalError(absl::StrFormat(
      "the %s samples just recorded in %s cannot be read: %s", dtype, pool_.hello().corpus_dir(),
      file.damage().empty() ? "they are not there" : file.damage()));
}

absl::StatusOr<v1::PackedCatalog> Samples::GetCatalog(const std::string& dtype,
                                                      const std::string& corpus_digest) {
  const CatalogCache::Key key = {pool_.hello().device().executor_build(), dtype, corpus_digest};
  if (std::optional<v1::PackedCatalog> cached = cache_.Load(key)) return *std::move(cached);
  v1::ExecutorRequest request;
  request.set_list_cases(dtype);
  ASSIGN_OR_RETURN(const v1::ExecutorReply reply,
                   Ask(request, absl::StrCat("list the ", dtype, " cases")));
  v1::PackedCatalog catalog = PackCatalog(reply.catalog());
  if (const absl::Status saved = cache_.Save(key, catalog); !saved.ok()) {
    LogInfo(absl::StrCat("the catalog is not cached: ", saved.message()));
  }
  return catalog;
}

absl::StatusOr<v1::PackedCatalog> Samples::CollectCustomTests() {
  pool_.MoveToPython();
  v1::ExecutorRequest request;
  request.set_list_cases(kCustomTests);
  for (std::set<std::string> deadly;;) {
    ASSIGN_OR_RETURN(const Answer answer,
                     pool_.Ask(ExecutorPool::Use::kHost, request, pool_.trial_limit()));
    if (!answer.demise) return PackCatalog(answer.reply.catalog());
    const std::string& file = answer.demise->trial;
    if (file.empty() || !deadly.insert(file).second) {
      return absl::InternalError(
          absl::StrCat("cannot collect the custom tests: the executor ", DescribeDemise(answer)));
    }
    absl::StrAppend(request.mutable_list_cases(), " ", file);
  }
}

absl::StatusOr<v1::PackedCatalog> Samples::ListRecordings() {
  v1::ExecutorRequest request;
  request.set_list_cases(recording::kSuite);
  ASSIGN_OR_RETURN(const v1::ExecutorReply reply, Ask(request, "list the recordings' cases"));
  return PackCatalog(reply.catalog());
}

absl::StatusOr<v1::ExecutorReply> Samples::Ask(const v1::ExecutorRequest& request,
                                               std::string_view what) {
  ASSIGN_OR_RETURN(Answer answer,
                   pool_.Ask(ExecutorPool::Use::kHost, request, pool_.startup_limit()));
  if (!answer.demise) return std::move(answer.reply);
  return absl::InternalError(
      absl::StrCat("cannot ", what, ": the executor ", DescribeDemise(answer)));
}

absl::StatusOr<v1::ExecutorReply::CorpusFile> Samples::CheckCorpus(const std::string& dtype) {
  v1::ExecutorRequest request;
  request.mutable_check_corpus()->add_dtypes(dtype);
  const std::string what = absl::StrCat("check the ", dtype, " samples");
  ASSIGN_OR_RETURN(const v1::ExecutorReply reply, Ask(request, what));
  if (reply.corpus().files_size() == 1) return reply.corpus().files(0);
  return absl::InternalError(absl::StrCat("cannot ", what, ": the executor does not know them"));
}

absl::Status Samples::Record(const std::string& dtype, bool force, Reporter& reporter) {
  constexpr size_t kErrorBytes = 4096;
  // A dtype takes seconds. This leaves room for a slow machine, and for another's lock.
  constexpr absl::Duration kLimit = absl::Minutes(30);
  RETURN_IF_ERROR(pool_.Get(ExecutorPool::Use::kHost).status());  // Its hello names the folder.
  LogInfo(absl::StrCat("recording the ", dtype, " samples"));
  reporter.Recording(dtype, 0, 0);
  const auto on_line = [&](std::string_view line) {
    v1::ReportProgressRequest::Recording progress;
    if (google::protobuf::json::JsonStringToMessage(line, &progress).ok()) {
      reporter.Recording(dtype, progress.done(), progress.total());
    }
  };
  const absl::StatusOr<Captured> recorded = RunAndCapture(
      RecorderCommand(backend_, pool_.hello().corpus_dir(), dtype, force),
      {.limit = kLimit, .max_bytes = 2 * kErrorBytes, .on_line = on_line, .cancelled = cancelled_});
  if (cancelled_()) return absl::CancelledError("the task was revoked");
  if (recorded.ok() && recorded->exit.ok()) return absl::OkStatus();
  const std::string what = absl::StrCat("cannot record PyTorch's ", dtype, " samples: ");
  if (!recorded.ok()) return absl::InternalError(absl::StrCat(what, recorded.status().message()));
  const std::string_view error = absl::StripAsciiWhitespace(recorded->err);
  return absl::InternalError(absl::StrCat(
      what, "the recorder ",
      recorded->timed_out ? "took over " + absl::FormatDuration(kLimit) : recorded->exit.Describe(),
      error.empty() ? "" : ":\n", TextTail(error, kErrorBytes)));
}

}  // namespace torchcts
