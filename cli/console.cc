#include "cli/console.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

constexpr absl::Duration kRedrawInterval = absl::Milliseconds(80);
// A phase that ends sooner leaves no status line in its log.
constexpr absl::Duration kFirstLogLine = absl::Seconds(1);
constexpr absl::Duration kLogInterval = absl::Seconds(10);
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

winsize WindowSize(FILE* stream) {
  winsize size = {};
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) size.ws_col = 80;
  if (size.ws_row == 0) size.ws_row = 24;
  return size;
}

std::string Bar(double share, size_t columns) {
  const size_t width = std::clamp<size_t>(columns / 6, 5, 30);
  const auto filled = static_cast<size_t>(share * static_cast<double>(width));
  return absl::StrCat("[", std::string(filled, '#'), std::string(width - filled, '-'), "] ");
}

}  // namespace

Console::Console(FILE* stream, bool quiet)
    : stream_(stream),
      quiet_(quiet),
      terminal_(isatty(fileno(stream)) != 0 && Variable("TERM") != "dumb"),
      color_(terminal_ && Variable("NO_COLOR").empty()) {
  BeginPhase(absl::Now());
}

void Console::BeginPhase(absl::Time now) { next_status_ = terminal_ ? now : now + kFirstLogLine; }

void Console::Write(std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), stream_);
  std::fflush(stream_);
}

void Console::Print(std::string_view text, Color color) {
  ClearStatus();
  std::string line = TerminalSafe(absl::StripSuffix(text, "\n"));
  if (color_ && color != Color::kNone) {
    line = absl::StrCat("\x1b[", static_cast<int>(color), "m", line, "\x1b[0m");
  }
  Write(line + "\n");
}

void Console::ShowStatus(std::string_view text, double share, absl::Time now,
                         std::vector<std::string> details) {
  if (quiet_ || now < next_status_) return;
  next_status_ = now + (terminal_ ? kRedrawInterval : kLogInterval);
  share = std::min(share, 1.0);
  std::string line = TerminalSafe(text.substr(0, text.find('\n')));
  if (share >= 0) line = absl::StrFormat("%3d%% %s", static_cast<int>(100 * share), line);
  const winsize window = WindowSize(stream_);
  if (const size_t room = std::max(window.ws_row / 2, 1); details.size() > room) {
    details[room - 1] = absl::StrCat("  and ", details.size() - room + 1, " more");
    details.resize(room);
  }
  details.insert(details.begin(),
                 terminal_ && share >= 0 ? Bar(share, window.ws_col) + line : line);
  for (std::string& detail : details) {
    detail = TerminalSafe(detail);
    // A line that wrapped could not be erased.
    if (terminal_) detail = TextHead(detail, std::max<size_t>(window.ws_col, 5) - 1);
  }
  if (!terminal_) return Write(absl::StrJoin(details, "\n") + "\n");
  Write(EraseStatus() + absl::StrJoin(details, "\n"));
  status_lines_ = details.size();
}

std::string Console::EraseStatus() {
  std::string codes(kEraseLine);
  for (; status_lines_ > 1; --status_lines_) absl::StrAppend(&codes, "\x1b[A", kEraseLine);
  status_lines_ = 0;
  return codes;
}

void Console::ClearStatus() {
  if (status_lines_ == 0) return;
  Write(EraseStatus());
  next_status_ = absl::InfinitePast();
}

int Complain(std::string_view message, int exit_code) {
  Console(stderr, /*quiet=*/true).Print(absl::StrCat("torchcts: ", message), Color::kRed);
  return exit_code;
}

bool MayPrompt() {
  return Variable("TORCHCTS_NON_INTERACTIVE") != "1" &&
         Variable("BACKEND_VALIDATOR_NON_INTERACTIVE") != "1" && isatty(STDIN_FILENO) != 0;
}

std::string Plural(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string ShortDuration(absl::Duration duration) {
  const int64_t seconds = absl::ToInt64Seconds(duration);
  if (seconds < 10) return absl::StrFormat("%.1f s", absl::ToDoubleSeconds(duration));
  if (seconds < 60) return absl::StrCat(seconds, " s");
  if (seconds < 3600) return absl::StrCat(seconds / 60, " min ", seconds % 60, " s");
  return absl::StrCat(seconds / 3600, " h ", seconds / 60 % 60, " min");
}

}  // namespace torchcts
