#include "worker/agent/child_executor.h"

#include <gtest/gtest.h>

#include <limits>

#include "proto/shared/paths.h"
#include "tests/proto/support.h"
#include "worker/agent/backend.h"

namespace torchcts {
namespace {

using ::testing::HasSubstr;

constexpr absl::Duration kLimit = absl::Minutes(5);

v1::ExecutorRequest RunRequest(const std::string& id) {
  v1::ExecutorRequest request;
  request.mutable_run_case()->set_id(id);
  return request;
}

// The answer of a shell that says hello, reads the request for case "a", then runs `script`.
Answer AnswerOf(const std::string& script, absl::Duration limit = kLimit) {
  const auto executor = Must(SpawnExecutor(
      {.command = {"sh", "-c", R"(echo '{"hello":{}}' >&3; read line <&3; )" + script},
       .expendable = true},
      [] { return false; }));
  EXPECT_TRUE(Must(executor->Receive(kLimit)).reply.has_hello());
  executor->Send(RunRequest("a"));
  return Must(executor->Receive(limit));
}

TEST(ChildExecutor, KeepsAReplyThatCameJustBeforeTheExit) {
  const Answer answer = AnswerOf(
      R"(printf 'out\377'; echo err >&2; echo '{"finished":{"result":{"id":"a","maxError":"NaN"}}}' >&3)");
  ASSERT_FALSE(answer.demise);
  EXPECT_TRUE(std::isnan(answer.reply.finished().result().max_error()));
  EXPECT_EQ(answer.output, "out�err\n");
}

TEST(ChildExecutor, ReportsASignalWithTheEndOfTheOutput) {
  const Answer answer = AnswerOf("yes | head -c 3000000; echo goodbye; kill -SEGV $$");
  EXPECT_EQ(answer.demise.value().death.signal(), "SIGSEGV");
  EXPECT_TRUE(answer.output.ends_with("y\ngoodbye\n"));
  EXPECT_LE(answer.output.size(), 4096);
}

TEST(ChildExecutor, ExitingWithZeroIsStillADeath) {
  EXPECT_EQ(AnswerOf("sleep 1000 & exit 0").demise.value().cause, "exited with code 0");
}

TEST(ChildExecutor, PrintingIsNotProgress) {
  EXPECT_TRUE(AnswerOf("yes", absl::Milliseconds(50)).demise.value().death.timed_out());
}

TEST(ChildExecutor, DistrustsAnExecutorThatSaysTheWrongThing) {
  EXPECT_THAT(AnswerOf("echo garbage >&3; sleep 1000").demise.value().cause,
              HasSubstr("cannot be read"));
  EXPECT_THAT(AnswerOf(R"(echo '{"finished":{"result":{"id":"b"}}}' >&3)").demise.value().cause,
              HasSubstr("not asked for"));
  EXPECT_THAT(AnswerOf(R"(echo '{"fatal":{"message":"why"}}' >&3)").demise.value().cause,
              HasSubstr("gave up: why"));
}

TEST(ChildExecutor, StopsWaitingWhenCancelled) {
  const auto executor = Must(SpawnExecutor({.command = {"sleep", "1000"}}, [] { return true; }));
  EXPECT_TRUE(absl::IsCancelled(executor->Receive(kLimit).status()));
}

// The executor writes its JSON by hand. Here protobuf, which refuses unknown fields, reads it.
class RealExecutorTest : public ::testing::Test {
 protected:
  v1::ExecutorReply Start(const std::string& device) {
    ProcessOptions command = ExecutorCommand({.device = device});
    command.command[0] = BinDir().parent_path() / "bin" / "torchcts-executor";
    executor_ = Must(SpawnExecutor(command, [] { return false; }));
    return Next();
  }

  v1::ExecutorReply Next() {
    const Answer answer = Must(executor_->Receive(kLimit));
    if (answer.demise) throw std::runtime_error("the executor " + DescribeDemise(answer));
    return answer.reply;
  }

  v1::ExecutorReply Ask(const v1::ExecutorRequest& request) {
    executor_->Send(request);
    return Next();
  }

  std::unique_ptr<Executor> executor_;
};

TEST_F(RealExecutorTest, RefusesAnUnknownDevice) {
  EXPECT_THAT(Start("abacus").fatal().message(), HasSubstr("abacus"));
}

TEST_F(RealExecutorTest, EveryReplyIsProtoJson) {
  const v1::ExecutorReply::Hello hello = Start("cpu").hello();
  EXPECT_EQ(hello.device().device_name(), "cpu");
  EXPECT_NE(hello.device().executor_build(), "");

  v1::ExecutorRequest request;
  request.mutable_configure()->set_seed(std::numeric_limits<uint64_t>::max());
  request.mutable_configure()->set_max_tensor_size_mb(std::numeric_limits<double>::infinity());
  request.mutable_configure()->add_capabilities("inference");
  executor_->Send(request);

  request.mutable_health_check();
  EXPECT_EQ(Ask(request).health().problem(), "");
  request.mutable_probe()->add_dtypes("float32");
  EXPECT_TRUE(Ask(request).probes().probes().at(0).ok());

  request.mutable_check_corpus()->add_dtypes("float32");
  if (Ask(request).corpus().files().at(0).digest().empty()) {
    const Captured recorded =
        Must(RunAndCapture(RecorderCommand({}, hello.corpus_dir(), "float32", /*force=*/true)));
    ASSERT_TRUE(recorded.exit.ok()) << recorded.err;
  }
  EXPECT_NE(Ask(request).corpus().files().at(0).digest(), "");
  request.set_list_cases("float32");
  EXPECT_GT(Ask(request).catalog().cases_size(), 600);

  const v1::CaseResult passed = Ask(RunRequest("opinfo/log/forward/float32")).finished().result();
  EXPECT_EQ(passed.status(), v1::STATUS_PASS);
  EXPECT_TRUE(passed.has_max_error());
  const v1::CaseResult unknown = Ask(RunRequest("no \"such\" cäse")).finished().result();
  EXPECT_EQ(unknown.status(), v1::STATUS_ERROR);
  EXPECT_EQ(unknown.failures().at(0).symptom(), "harness");
}

}  // namespace
}  // namespace torchcts
