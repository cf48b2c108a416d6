#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

enum class Color { kNone = 0, kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };

// One stream of output: a terminal, with colour and a status line that is redrawn, or a log.
// Whatever it is given is shown as text, never obeyed as an escape sequence.
class Console {
 public:
  // A quiet one shows no status.
  Console(FILE* stream, bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { ClearStatus(); }

  // Adds a newline where `text` lacks one.
  void Print(std::string_view text, Color color = Color::kNone);

  // What is going on now; `share` is from 0 to 1, or negative if unknown. Call it as often as you
  // like: a terminal redraws its last line a few times a second, and a log gets a line now and
  // then.
  void ShowStatus(std::string_view text, double share, absl::Time now,
                  std::vector<std::string> details = {});
  void ClearStatus();
  // The status is about to change its subject, which a log should hear of soon.
  void BeginPhase(absl::Time now);

 private:
  void Write(std::string_view bytes);
  std::string EraseStatus();

  FILE* stream_;
  bool quiet_;
  bool terminal_;
  bool color_;
  size_t status_lines_ = 0;
  absl::Time next_status_;
};

// "torchcts: MESSAGE" on standard error. Returns `exit_code`.
int Complain(std::string_view message, int exit_code);

// Whether somebody is at the keyboard, and no variable forbids a question.
bool MayPrompt();

// "1 case", "2 cases".
std::string Plural(int64_t count, std::string_view noun);

// "0.4 s", "12 s", "3 min 5 s", "2 h 10 min".
std::string ShortDuration(absl::Duration duration);

}  // namespace torchcts
