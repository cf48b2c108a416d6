#include "worker/agent/child_executor.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <google/protobuf/json/json.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>

#include "proto/shared/clock.h"
#include "proto/shared/descriptor.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

using Reply = v1::ExecutorReply;
using Request = v1::ExecutorRequest;

constexpr size_t kOutputBytes = 4096;
constexpr size_t kMaxReplyBytes = size_t{256} << 20;
constexpr int kTickMs = 50;
constexpr int kQuietAnswers = 64;
constexpr absl::Duration kPatienceAfterKill = absl::Seconds(5);

const std::map<Request::RequestCase, Reply::ReplyCase> kReplyKinds = {
    {Request::kCheckCorpus, Reply::kCorpus}, {Request::kListCases, Reply::kCatalog},
    {Request::kRunCase, Reply::kFinished},   {Request::kProbe, Reply::kProbes},
    {Request::kHealthCheck, Reply::kHealth}, {Request::kDiagnose, Reply::kDiagnosed},
};

// A backend's stray write can reach the page, so its terminators are not trusted.
template <size_t N>
std::string PageText(const char (&text)[N]) {
  return ValidUtf8({text, strnlen(text, N)});
}

class ChildExecutor final : public Executor {
 public:
  explicit ChildExecutor(std::function<bool()> cancelled) : cancelled_(std::move(cancelled)) {
    owed_.push_back({.kind = Reply::kHello});
  }

  ~ChildExecutor() override {
    process_.reset();
    if (page_ != nullptr) munmap(page_, sizeof(ProgressPage));
  }

  absl::Status Start(ProcessOptions options, Forker* forker) {
    const Descriptor page(OpenAnonymousFile());
    void* memory = page.is_open() && ftruncate(page.get(), sizeof(ProgressPage)) == 0
                       ? mmap(nullptr, sizeof(ProgressPage), PROT_READ, MAP_SHARED, page.get(), 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED) return absl::ErrnoToStatus(errno, "cannot map a progress page");
    page_ = static_cast<ProgressPage*>(memory);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
      return absl::ErrnoToStatus(errno, "cannot make a socket for an executor");
    }
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
    ASSIGN_OR_RETURN(Pipe output, MakePipe());
    output_ = std::move(output.read);
    options.descriptors = {{STDOUT_FILENO, output.write.get()},
                           {STDERR_FILENO, output.write.get()},
                           {kExecutorSocketFd, theirs.get()},
                           {kProgressPageFd, page.get()}};
    command_ = options.command;
    ASSIGN_OR_RETURN(process_,
                     forker != nullptr ? forker->Start(options) : Process::Spawn(options));
    return absl::OkStatus();
  }

  void Send(const Request& request) override {
    std::string line;
    // It fails only for invalid UTF-8, which a message that came over gRPC cannot hold.
    google::protobuf::json::MessageToJsonString(request, &line).IgnoreError();
    absl::StrAppend(&unsent_, line, "\n");
    if (const auto kind = kReplyKinds.find(request.request_case()); kind != kReplyKinds.end()) {
      owed_.push_back(
          {.kind = kind->second,
           .case_id = request.has_diagnose() ? request.diagnose().id() : request.run_case().id()});
    }
    Write();
  }

  absl::StatusOr<Answer> Receive(absl::Duration limit) override {
    began_ = SteadyNow();
    absl::Time moved = began_;
    uint64_t step = page_->step.load();
    while (complete_ == 0) {
      const std::optional<ProcessExit> exit = process_->Wait(absl::ZeroDuration());
      Pump(exit || !lines_.empty() ? 0 : kTickMs);
      if (cancelled_()) return absl::CancelledError("the task was revoked");
      if (!lines_.empty()) continue;
      if (exit) return Died(exit->Describe());
      if (partial_line_.size() > kMaxReplyBytes) return Died("sent a reply with no end");
      const absl::Time now = SteadyNow();
      if (const uint64_t latest = page_->step.load(); latest != std::exchange(step, latest)) {
        moved = now;
      } else if (now - moved >= limit) {
        Answer answer =
            Died(absl::StrFormat("made no progress for %g s", absl::ToDoubleSeconds(limit)));
        answer.demise->death.set_timed_out(true);
        return answer;
      }
    }
    return TakeReply();
  }

  bool is_printing() const override { return answers_until_quiet_ > 0; }

 private:
  struct Owed {
    Reply::ReplyCase kind;
    std::string case_id;
    std::string output;
  };

  void Write() {
    if (unsent_.empty()) return;
    const ssize_t sent = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (sent > 0) unsent_.erase(0, sent);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) unsent_.clear();  // It is dying.
  }

  void ReadLines() {
    size_t from = partial_line_.size();
    ReadAvailable(socket_, partial_line_);
    size_t start = 0;
    for (size_t end; (end = partial_line_.find('\n', from)) != std::string::npos;) {
      lines_.push_back(partial_line_.substr(start, end - start));
      from = start = end + 1;
    }
    partial_line_.erase(0, start);
  }

  // Output comes before its case's reply, but on another descriptor. So a reply is complete only
  // once the output has been read after it, and output goes to every request that may have
  // printed it: a neighbour's line in a report does less harm than a lost one.
  void Pump(int timeout_ms) {
    const auto socket_events = static_cast<int16_t>(POLLIN | (unsent_.empty() ? 0 : POLLOUT));
    std::array<pollfd, 3> waits = {{{socket_.get(), socket_events, 0},
                                    {output_.get(), POLLIN, 0},
                                    {process_->exit_descriptor(), POLLIN, 0}}};
    poll(waits.data(), waits.size(), timeout_ms);
    Write();
    ReadLines();
    const size_t complete = lines_.size();
    std::string text;
    ReadAvailable(output_, text);
    if (!text.empty()) {
      ReadLines();
      for (size_t i = 0; i <= lines_.size() && i < owed_.size(); ++i) {
        std::string& output = owed_[i].output;
        output += text;
        // More than is shown, so that TextTail() marks the cut.
        if (output.size() > 2 * kOutputBytes) output.erase(0, output.size() - 2 * kOutputBytes);
        if (owed_[i].kind == Reply::kFinished) answers_until_quiet_ = kQuietAnswers;
      }
    }
    complete_ = complete;
  }

  Answer TakeReply() {
    const std::string line = ValidUtf8(lines_.front());
    lines_.pop_front();
    --complete_;
    const Owed& owed = owed_.front();
    Answer answer = {.output = TextTail(owed.output, kOutputBytes)};
    const Reply& reply = answer.reply;
    const absl::Status parsed = google::protobuf::json::JsonStringToMessage(line, &answer.reply);
    if (!parsed.ok()) {
      return Died(absl::StrCat("sent a reply that cannot be read (",
                               TextHead(parsed.message(), 200), "): ", TextHead(line, 200)));
    }
    if (reply.has_fatal()) {
      if (owed.kind != Reply::kHello) return GaveUp(reply.fatal().message());
    } else if (reply.reply_case() != owed.kind ||
               (reply.has_finished() && reply.finished().result().id() != owed.case_id)) {
      return Died(absl::StrCat("sent a reply that was not asked for: ", TextHead(line, 200)));
    }
    owed_.pop_front();
    if (reply.finished().halted()) owed_.clear();
    if (answers_until_quiet_ > 0) --answers_until_quiet_;
    return answer;
  }

  Answer GaveUp(const std::string& message) {
    Answer answer = Died("gave up: " + message);
    // It prints the message too, for when it runs alone. Once is enough.
    const size_t echo = answer.output.rfind("torchcts-executor: " + message);
    if (echo != std::string::npos) answer.output.erase(echo);
    return answer;
  }

  Answer Died(std::string cause) {
    const std::optional<ProcessExit> own_exit = process_->Wait(absl::ZeroDuration());
    process_->KillGroup();
    process_->Wait(kPatienceAfterKill);
    Demise demise = {.cause = std::move(cause)};
    if (own_exit && own_exit->signal != 0) demise.death.set_signal(SignalName(own_exit->signal));
    if (own_exit) demise.death.set_exit_code(own_exit->code);
    demise.death.set_duration_seconds(absl::ToDoubleSeconds(SteadyNow() - began_));
    for (const std::string& word : command_) demise.death.add_command(ValidUtf8(word));
    Owed& owed = owed_.front();
    if (page_->stage.load() != TrialStage::kIdle && PageText(page_->case_id) == owed.case_id) {
      demise.stage = page_->stage.load();
      demise.trial = PageText(page_->trial);
      demise.call = PageText(page_->call);
    }
    ReadAvailable(output_, owed.output);
    return {.demise = std::move(demise), .output = TextTail(owed.output, kOutputBytes)};
  }

  std::function<bool()> cancelled_;
  std::vector<std::string> command_;
  std::unique_ptr<Process> process_;
  ProgressPage* page_ = nullptr;
  Descriptor socket_;
  Descriptor output_;

  std::string unsent_;
  std::deque<Owed> owed_;
  // Replies that are read but not handed over. The first `complete_` have all their output.
  std::deque<std::string> lines_;
  size_t complete_ = 0;
  std::string partial_line_;
  int answers_until_quiet_ = 0;
  absl::Time began_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> SpawnExecutor(ProcessOptions command,
                                                        std::function<bool()> cancelled,
                                                        Forker* forker) {
  ReapOrphans();  // What earlier executors spawned.
  auto executor = std::make_unique<ChildExecutor>(std::move(cancelled));
  RETURN_IF_ERROR(executor->Start(std::move(command), forker));
  return executor;
}

}  // namespace torchcts
