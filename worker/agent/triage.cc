#include "worker/agent/triage.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "proto/shared/custom_tests.h"
#include "proto/shared/status.h"
#include "worker/agent/case_tally.h"
#include "worker/agent/inquest.h"
#include "worker/agent/replay.h"

namespace torchcts {
namespace {

using History = std::span<const RunCase>;
using Suspect = v1::TriageRequest::Suspect;

// Trials of one case that may end an executor with the backend not to blame.
constexpr int kMaxSkippedTrials = 32;

// With no trial, the whole case.
RunCase MakeRunCase(std::string_view id, std::string_view trial) {
  RunCase run;
  run.set_id(id);
  if (!trial.empty()) run.add_only_trials(trial);
  return run;
}

bool Failed(const v1::CaseResult& result) {
  return result.status() != v1::STATUS_PASS && result.status() != v1::STATUS_SKIP;
}

// False if `run` cannot get on that way.
bool SkipTrial(RunCase& run, const std::string& trial) {
  if (trial.empty() || run.skip_trials_size() == kMaxSkippedTrials) return false;
  run.add_skip_trials(trial);
  return true;
}

void Count(const Answer& answer, CaseTally& tally) {
  answer.demise ? tally.Charge(DeathFailure(answer)) : tally.AddAttempt(answer);
}

// One suspect's reruns.
class Examination {
 public:
  Examination(ExecutorPool& pool, RunCase victim, int repeats)
      : pool_(pool), victim_(std::move(victim)), repeats_(repeats) {}

  absl::StatusOr<v1::CaseResult> Run(History earlier) {
    ASSIGN_OR_RETURN(result_, RunFirst());
    if (result_.status() == v1::STATUS_SKIP) return result_;
    const std::string trial = result_.failures().empty() ? "" : result_.failures(0).trial();
    if (victim_.only_trials_size() != 1 && !trial.empty()) {
      // That was not yet alone: the case's other trials came first.
      victim_ = MakeRunCase(victim_.id(), trial);
    } else {
      CountAttempt(Failed(result_));
    }
    while (finding_.attempts() < repeats_) RETURN_IF_ERROR(RunAlone());
    if (finding_.failed_attempts() == 0) RETURN_IF_ERROR(FindBlame(earlier));
    // One more pass alone makes chance a still less likely explanation.
    if (!finding_.blamed_case().empty()) RETURN_IF_ERROR(RunAlone());

    if (finding_.failed_attempts() == finding_.attempts()) {
      finding_.set_kind(v1::TriageFinding::KIND_STEADY);
    } else if (finding_.failed_attempts() == 0 && !finding_.blamed_case().empty()) {
      finding_.set_kind(v1::TriageFinding::KIND_ORDER_DEPENDENT);
    } else {
      finding_.set_kind(v1::TriageFinding::KIND_FLAKY);
      Blame(RunCase(), "");
    }
    *result_.mutable_triage() = finding_;
    return result_;
  }

 private:
  // As in a run, the backend is not charged with a trial in which CPU's reference dies.
  absl::StatusOr<v1::CaseResult> RunFirst() {
    for (CaseTally tally(victim_.id());;) {
      ASSIGN_OR_RETURN(const Answer answer, Replay(pool_, {}, victim_, pool_.trial_limit()));
      std::optional<Finding> excuse;
      if (answer.demise) {
        ASSIGN_OR_RETURN(excuse, ExcuseDeath(pool_, victim_, answer));
      }
      excuse ? tally.Excuse(excuse->failure) : Count(answer, tally);
      const v1::CaseResult result = tally.Total();
      const std::string& cut =
          excuse ? excuse->failure.trial() : answer.reply.finished().broken_by_trial();
      if (Failed(result) || cut.empty() || victim_.only_trials_size() == 1) return result;
      if (SkipTrial(victim_, cut)) continue;
      tally.GiveUp("The case's later trials were not tried");
      return tally.Total();
    }
  }

  void CountAttempt(bool failed) {
    finding_.set_attempts(finding_.attempts() + 1);
    finding_.set_failed_attempts(finding_.failed_attempts() + failed);
  }

  absl::Status RunAlone() {
    ASSIGN_OR_RETURN(const bool failed, FailsAfter({}));
    CountAttempt(failed);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> FailsAfter(History before) {
    ASSIGN_OR_RETURN(const Answer answer, Replay(pool_, before, victim_, pool_.trial_limit(),
                                                 EarlierDeath::kIsPassedOver));
    CaseTally tally(victim_.id());
    Count(answer, tally);
    v1::CaseResult result = tally.Total();
    if (!Failed(result)) return false;
    result_ = std::move(result);
    return true;
  }

  absl::StatusOr<History> HarmfulEnd(History history) {
    return FindHarmfulEnd(history, [this](History before) { return FailsAfter(before); });
  }

  // A failure that comes by chance misleads the halving, so what that finds must bear repeating.
  absl::StatusOr<bool> AlwaysFailsAfter(History before) {
    for (int run = 1; run < std::max(repeats_, 2); ++run) {
      ASSIGN_OR_RETURN(const bool failed, FailsAfter(before));
      if (!failed) return false;
    }
    return true;
  }

  // A case's trials, in order. They are listed with no device call, so a crash cannot hide them.
  absl::StatusOr<std::vector<RunCase>> TrialsOf(const std::string& id) {
    RunCase listing = MakeRunCase(id, "");
    listing.set_reference_only(true);
    listing.set_list_trials(true);
    Answer answer;
    do {
      ASSIGN_OR_RETURN(answer, Replay(pool_, {}, listing, pool_.trial_limit()));
    } while (answer.demise && SkipTrial(listing, answer.demise->trial));
    std::vector<RunCase> trials;
    std::set<std::string> seen;
    for (const std::string& name : answer.reply.finished().trials()) {
      // Before the first "SAMPLE/VARIATION", a case runs the plain sample, which it does not list.
      for (const std::string& trial : {name.substr(0, name.find('/')), name}) {
        if (seen.insert(trial).second) trials.push_back(MakeRunCase(id, trial));
      }
    }
    return trials;
  }

  absl::StatusOr<std::vector<RunCase>> OwnEarlierTrials() {
    if (victim_.only_trials_size() != 1) return std::vector<RunCase>();
    ASSIGN_OR_RETURN(std::vector<RunCase> trials, TrialsOf(victim_.id()));
    const auto is_victim = [&](const RunCase& trial) {
      return trial.only_trials(0) == victim_.only_trials(0);
    };
    trials.erase(std::ranges::find_if(trials, is_victim), trials.end());
    return trials;
  }

  absl::Status FindBlame(History earlier) {
    ASSIGN_OR_RETURN(std::vector<RunCase> history, OwnEarlierTrials());
    ASSIGN_OR_RETURN(History chain, HarmfulEnd(history));
    if (chain.empty() && !earlier.empty()) {
      history.insert(history.begin(), earlier.begin(), earlier.end());
      ASSIGN_OR_RETURN(chain, HarmfulEnd(history));
    }
    if (chain.empty()) return absl::OkStatus();

    // Explanations, the narrowest first.
    std::vector<std::pair<History, std::string>> theories;
    const RunCase& culprit = chain.front();
    const bool is_whole = culprit.only_trials().empty();
    std::vector<RunCase> trials;
    if (is_whole) {
      ASSIGN_OR_RETURN(trials, TrialsOf(culprit.id()));
      ASSIGN_OR_RETURN(const History end, HarmfulEnd(trials));
      if (!end.empty()) theories.emplace_back(end.first(1), "");
    }
    theories.emplace_back(chain.first(1), is_whole ? "no single trial of it is enough" : "");
    if (chain.size() > 1) {
      theories.emplace_back(
          chain, absl::StrCat(is_whole ? "that case" : "its trial " + culprit.only_trials(0),
                              " is the first of ", chain.size(),
                              " cases and trials that do the damage together"));
    }
    for (const auto& [before, detail] : theories) {
      ASSIGN_OR_RETURN(const bool holds, AlwaysFailsAfter(before));
      if (!holds) continue;
      Blame(before.size() == 1 ? before.front() : MakeRunCase(culprit.id(), ""), detail);
      break;
    }
    return absl::OkStatus();
  }

  void Blame(const RunCase& culprit, const std::string& detail) {
    finding_.set_blamed_case(culprit.id());
    finding_.set_blamed_trial(culprit.only_trials().empty() ? "" : culprit.only_trials(0));
    finding_.set_detail(detail);
  }

  ExecutorPool& pool_;
  RunCase victim_;
  const int repeats_;
  v1::CaseResult result_;
  v1::TriageFinding finding_;
};

// No plan has passed these, so those that call the user's own code are left out here unless the
// run has that code, which takes a worker that allows it.
std::vector<RunCase> EarlierCases(const v1::TriageRequest& request, const Suspect& suspect,
                                  const v1::RunSettings& settings) {
  std::vector<RunCase> cases;
  for (const int place : suspect.earlier()) {
    if (place < 0 || place >= request.earlier_cases_size()) continue;
    const std::pair<std::string_view, std::string_view> name =
        absl::StrSplit(request.earlier_cases(place), absl::MaxSplits('#', 1));
    const bool is_custom = name.first.starts_with(absl::StrCat(kCustomTests, "/")) ||
                           name.first.ends_with("/decoder/any");
    if (is_custom && !settings.has_custom_code()) continue;
    cases.push_back(MakeRunCase(name.first, name.second));
  }
  return cases;
}

}  // namespace

absl::Status TriageShard(ExecutorPool& pool, const v1::TriageRequest& request,
                         const v1::Task::Shard& shard, const ShardListener& listener) {
  pool.Retire();  // It has run the probes.
  for (int next = 0; next < shard.cases_size(); ++next) {
    if (next > 0 && listener.should_yield()) {
      return absl::CancelledError("the rest of the shard is handed back");
    }
    const v1::Task::Shard::Case& entry = shard.cases(next);
    listener.on_start(entry.id());
    const auto found = std::ranges::find(request.suspects(), entry.id(), &Suspect::case_id);
    const Suspect& suspect =
        found == request.suspects().end() ? Suspect::default_instance() : *found;
    RunCase victim = MakeRunCase(entry.id(), suspect.trial());
    if (suspect.trial().empty()) *victim.mutable_only_trials() = entry.trials();
    Examination examination(pool, std::move(victim), request.repeats());
    ASSIGN_OR_RETURN(v1::CaseResult result,
                     examination.Run(EarlierCases(request, suspect, pool.settings())));
    result.clear_duration_ms();  // Or the coordinator would take it for the cost of the case.
    listener.on_result(std::move(result));
  }
  return absl::OkStatus();
}

}  // namespace torchcts
