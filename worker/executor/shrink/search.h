// A failing trial, and the attempts to change it without losing its failure.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "worker/executor/judge/judge.h"

namespace torchcts {

// As ExecutorRequest.Diagnose in executor.proto.
struct DiagnoseRequest {
  std::string id;
  std::string trial;
  Finding finding;
  double seconds = 0;
  std::vector<int> fatal_steps;
  std::vector<int> spoiled_steps;
  double hang_seconds = 0;
};

// As in case.proto.
struct Diagnosis {
  struct Need {
    std::string kind;
    std::string text;
  };
  std::string overload;
  std::string call;
  std::string symptom;
  std::vector<Need> needs;
  std::string script;
  bool complete = false;
  // As in ExecutorReply.Diagnosed.
  bool restart = false;
};

// Changes a copy of the trial. False if the change does not fit.
using Edit = std::function<bool(Trial&)>;

class Search {
 public:
  enum Answer {
    kSame,    // It fails as before.
    kPasses,  // It was compared, and is right.
    kOther,   // It fails in another way, was left out, or was not tried.
  };

  Search(const DiagnoseRequest& request, const Bench& bench)
      : request_(request), bench_(bench), finding_(request.finding) {}

  // The failure kills the process.
  bool is_fatal() const { return finding_.symptom == "crash" || finding_.symptom == "hang"; }
  const Trial& trial() const { return trial_; }
  const Finding& finding() const { return finding_; }
  // Some step was not taken, for want of time or of a working device.
  bool was_cut() const { return cut_; }
  bool needs_restart() const { return restart_; }

  void Begin(Trial trial) { trial_ = std::move(trial); }
  // Only needed steps are taken from here on.
  void Stop() { stopped_ = true; }
  // Multiplies the time limit.
  void set_patience(double patience) { patience_ = patience; }

  // Runs code that may kill the process, unless it did so before. False if it did not run to its
  // end. One that is `needed` runs even when time is up.
  bool Step(const std::function<void()>& action, bool needed = false);
  // For a step that has used the device. It ends the search if the device no longer works.
  void CheckDevice();

  // With kSame, the edited trial takes the old one's place.
  Answer Try(const Edit& edit);
  // As Try(), but whatever `matches` counts as the same failure.
  Answer Try(const Edit& edit, const std::function<bool(const Finding&)>& matches);

 private:
  const DiagnoseRequest& request_;
  const Bench& bench_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double patience_ = 1;
  Trial trial_;
  Finding finding_;
  int step_ = 0;
  bool cut_ = false;
  bool restart_ = false;
  bool stopped_ = false;
};

}  // namespace torchcts
