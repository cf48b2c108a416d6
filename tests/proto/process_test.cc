#include "proto/shared/process.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <thread>

#include "proto/shared/descriptor.h"
#include "tests/proto/support.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;

ProcessOptions Shell(const std::string& script) { return {.command = {"sh", "-c", script}}; }

// Returns once every process that holds the pipe's other end has ended.
std::string ReadToEnd(Descriptor& from) {
  std::string text;
  while (from.is_open()) {
    pollfd wait = {from.get(), POLLIN, 0};
    poll(&wait, 1, -1);
    ReadAvailable(from, text);
  }
  return text;
}

TEST(Process, TellsASignalFromAnExitCode) {
  EXPECT_EQ(Must(RunAndCapture(Shell("exit 9"))).exit.Describe(), "exited with code 9");
  EXPECT_EQ(Must(RunAndCapture(Shell("kill -9 $$"))).exit.Describe(), "was killed by SIGKILL");
}

TEST(Process, NamesAProgramThatCannotStart) {
  EXPECT_THAT(Process::Spawn({.command = {"no-such-program"}}).status(),
              FailsWith(absl::StatusCode::kNotFound, "no-such-program"));
  EXPECT_THAT(Process::Spawn({.command = {"/no/such/program"}}).status(),
              FailsWith(absl::StatusCode::kNotFound, "/no/such/program"));
}

TEST(Process, ChangesTheEnvironment) {
  setenv("TORCHCTS_TEST_DROPPED", "here", 1);
  ProcessOptions options = Shell("echo \"$ADDED,$TORCHCTS_TEST_DROPPED\"; echo trouble >&2");
  options.environment = {{"ADDED", "a b"}, {"TORCHCTS_TEST_DROPPED", std::nullopt}};
  const Captured captured = Must(RunAndCapture(options));
  EXPECT_EQ(captured.out, "a b,\n");
  EXPECT_EQ(captured.err, "trouble\n");
}

TEST(Process, SwapsDescriptorsWithoutLosingOne) {
  Pipe first = Must(MakePipe());
  Pipe second = Must(MakePipe());
  const int a = first.write.get();
  const int b = second.write.get();
  ProcessOptions options = Shell(absl::StrCat("printf a >/dev/fd/", a, "; printf b >/dev/fd/", b));
  options.descriptors = {{a, b}, {b, a}};
  const auto process = Must(Process::Spawn(options));
  first.write.Close();
  second.write.Close();
  EXPECT_EQ(ReadToEnd(first.read), "b");
  EXPECT_EQ(ReadToEnd(second.read), "a");
}

TEST(Process, TakesItsGrandchildrenWithIt) {
  Pipe pipe = Must(MakePipe());
  ProcessOptions options = Shell("sleep 1000 & printf started");
  options.descriptors = {{1, pipe.write.get()}};
  auto process = Must(Process::Spawn(options));
  pipe.write.Close();
  EXPECT_TRUE(process->Wait()->ok());
  process.reset();
  EXPECT_EQ(ReadToEnd(pipe.read), "started");
}

TEST(Process, OutlivesTheThreadThatAskedForItAndHasNoSignalBlocked) {
  std::unique_ptr<Process> process;
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    process = Must(Process::Spawn({.command = {"sleep", "1000"}}));
  }).join();
  process->Signal(SIGTERM);
  EXPECT_EQ(process->Wait()->signal, SIGTERM);
}

TEST(Process, AnExpendableOneDumpsNoCore) {
  ProcessOptions options = Shell("ulimit -H -c");
  options.expendable = true;
  EXPECT_EQ(Must(RunAndCapture(options)).out, "0\n");
}

TEST(RunAndCapture, StopsAChildThatPrintsWithoutEnd) {
  const Captured captured =
      Must(RunAndCapture(Shell("yes"), {.limit = absl::Milliseconds(50), .max_bytes = 100}));
  EXPECT_TRUE(captured.timed_out);
  EXPECT_LE(captured.out.size(), 100);
}

TEST(RunAndCapture, HandsOverLinesAndDoesNotWaitForAGrandchild) {
  std::vector<std::string> lines;
  const Captured captured =
      Must(RunAndCapture(Shell("sleep 1000 & echo one; echo two"),
                         {.on_line = [&](std::string_view line) { lines.emplace_back(line); }}));
  EXPECT_TRUE(captured.exit.ok());
  EXPECT_THAT(lines, ElementsAre("one", "two"));
}

}  // namespace
}  // namespace torchcts
