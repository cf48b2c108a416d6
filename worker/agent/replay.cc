#include "worker/agent/replay.h"

#include "proto/shared/status.h"

namespace torchcts {
namespace {

// Replaces the executor where a run would: before a case that wants another, and after one that
// has spoiled it.
absl::StatusOr<Answer> RunOne(ExecutorPool& pool, ExecutorPool::Use use, const RunCase& run,
                              absl::Duration limit) {
  v1::ExecutorRequest request;
  *request.mutable_run_case() = run;
  while (true) {
    ASSIGN_OR_RETURN(Answer answer, pool.Ask(use, request, limit));
    const v1::ExecutorReply::Finished& finished = answer.reply.finished();
    if (finished.wants_new_process() || (finished.wants_python_host() && pool.MoveToPython())) {
      pool.Retire();
      continue;
    }
    if (finished.restart()) pool.Discard();
    return answer;
  }
}

}  // namespace

absl::StatusOr<Answer> Replay(ExecutorPool& pool, std::span<const RunCase> before,
                              const RunCase& last, absl::Duration limit,
                              EarlierDeath earlier_death) {
  using Use = ExecutorPool::Use;
  const Use use = last.reference_only() ? Use::kHost : Use::kDevice;
  for (const RunCase& earlier : before) {
    ASSIGN_OR_RETURN(Answer answer, RunOne(pool, use, earlier, limit));
    if (answer.demise && earlier_death == EarlierDeath::kIsTheAnswer) return answer;
  }
  absl::StatusOr<Answer> answer = RunOne(pool, use, last, limit);
  pool.Discard();
  return answer;
}

absl::StatusOr<std::span<const RunCase>> FindHarmfulEnd(std::span<const RunCase> history,
                                                        FailsAfter fails_after) {
  if (history.empty()) return history;
  ASSIGN_OR_RETURN(const bool is_harmful, fails_after(history));
  if (!is_harmful) return history.first(0);
  size_t fails = 0;
  for (size_t passes = history.size(); passes - fails > 1;) {
    const size_t middle = (fails + passes) / 2;
    ASSIGN_OR_RETURN(const bool failed, fails_after(history.subspan(middle)));
    (failed ? fails : passes) = middle;
  }
  return history.subspan(fails);
}

}  // namespace torchcts
