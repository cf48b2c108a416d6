// Who may call what.
#include <grpcpp/client_context.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include "proto/rpc/channel.h"
#include "tests/server/service/harness.h"

namespace torchcts {
namespace {

// The roles that get in: viewer, submitter, worker, admin.
const std::map<std::string, std::string> kAllowed = {
    {"LabService/BackUp", "a"},           {"LabService/CreateToken", "a"},
    {"LabService/DrainWorkers", "a"},     {"LabService/GetManifest", "vsa"},
    {"LabService/GetMetrics", "vsa"},     {"LabService/ListManifests", "vsa"},
    {"LabService/ListTokens", "a"},       {"LabService/ListWorkers", "vsa"},
    {"LabService/PutManifest", "sa"},     {"LabService/ResumeWorkers", "a"},
    {"LabService/RevokeToken", "a"},      {"RunService/CancelRun", "sa"},
    {"RunService/GetRun", "vsa"},         {"RunService/ListRuns", "vsa"},
    {"RunService/SubmitRun", "sa"},       {"RunService/UploadWheel", "sa"},
    {"RunService/WatchRun", "vsa"},       {"WorkerService/DownloadWheel", "w"},
    {"WorkerService/FinishTask", "w"},    {"WorkerService/LeaseTask", "w"},
    {"WorkerService/Leave", "w"},         {"WorkerService/ReportProgress", "w"},
    {"WorkerService/UploadCatalog", "w"},
};

// From the files in proto/, so that a new service is found too.
std::vector<std::string> EveryMethod() {
  std::vector<std::string> methods;
  for (const auto& entry :
       std::filesystem::directory_iterator(TORCHCTS_SOURCE_DIR "/proto/torchcts/v1")) {
    const std::string name = "torchcts/v1/" + entry.path().filename().string();
    const auto* file = google::protobuf::DescriptorPool::generated_pool()->FindFileByName(name);
    if (file == nullptr) {
      EXPECT_THAT(Must(ReadFile(entry.path())), ::testing::Not(HasSubstr("\nservice ")));
      continue;
    }
    for (int s = 0; s < file->service_count(); ++s) {
      const auto& service = *file->service(s);
      for (int m = 0; m < service.method_count(); ++m) {
        methods.push_back(absl::StrCat(service.name(), "/", service.method(m)->name()));
      }
    }
  }
  return methods;
}

// With one empty request, which any kind of method takes.
StatusCode CallBlindly(const Address& address, const std::string& method,
                       const std::string& token) {
  using grpc::internal::RpcMethod;
  const auto channel = MakeChannel(address, "");
  const std::string path = "/torchcts.v1." + method;
  grpc::ClientContext context;
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream(
      grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>::Create(
          channel.get(), RpcMethod(path.c_str(), RpcMethod::BIDI_STREAMING), &context));
  const grpc::Slice nothing("");
  stream->Write(grpc::ByteBuffer(&nothing, 1));
  stream->WritesDone();
  for (grpc::ByteBuffer reply; stream->Read(&reply);) continue;
  const absl::Status status = FromGrpc(stream->Finish());
  if (!token.empty()) {
    EXPECT_THAT(status.message(), ::testing::Not(HasSubstr(token)));
  }
  return status.code();
}

TEST_F(ServiceTest, EveryRpcWithNoTokenARevokedOneAndEachRole) {
  const std::pair<char, v1::Role> roles[] = {{'a', v1::ROLE_ADMIN},
                                             {'v', v1::ROLE_VIEWER},
                                             {'s', v1::ROLE_SUBMITTER},
                                             {'w', v1::ROLE_WORKER}};
  std::map<char, std::string> tokens;
  std::vector<std::string> strangers = {"", "tcts_unknown"};
  for (const auto& [letter, role] : roles) {
    tokens[letter] = MakeToken("ann", role);
    strangers.push_back(MakeToken("ann", role));
    Must(access_->Revoke(access_->List().back().id()));
  }
  Restart();

  const std::vector<std::string> methods = EveryMethod();
  EXPECT_EQ(methods.size(), kAllowed.size());
  for (const std::string& method : methods) {
    SCOPED_TRACE(method);
    ASSERT_TRUE(kAllowed.contains(method)) << "add it to the table";
    for (const std::string& token : strangers) {
      EXPECT_EQ(CallBlindly(address_, method, token), StatusCode::kUnauthenticated);
    }
    for (const auto& [letter, token] : tokens) {
      const StatusCode code = CallBlindly(address_, method, token);
      if (kAllowed.at(method).find(letter) == std::string::npos) {
        EXPECT_EQ(code, StatusCode::kPermissionDenied) << letter;
      } else {
        EXPECT_THAT(code, ::testing::AnyOf(StatusCode::kOk, StatusCode::kInvalidArgument,
                                           StatusCode::kNotFound, StatusCode::kFailedPrecondition))
            << letter;
      }
    }
  }
}

TEST_F(ServiceTest, OnlyItsOwnerOrAnAdminCancelsARunAndRequestIdsAreEachOwners) {
  Use(MakeToken("ann", v1::ROLE_SUBMITTER));
  Must(Submit());
  const std::string anns = run_id_;
  Use(MakeToken("bob", v1::ROLE_SUBMITTER));
  EXPECT_THAT(Cancel(), FailsWith(StatusCode::kPermissionDenied, "ann's"));
  Must(Submit());
  EXPECT_NE(run_id_, anns);
  Must(Cancel());
  run_id_ = anns;
  EXPECT_FALSE(Info().has_end());
  Use(MakeToken("root", v1::ROLE_ADMIN));
  Must(Cancel());
  EXPECT_THAT(End().message(), HasSubstr("cancelled by root"));
}

TEST_F(ServiceTest, AnotherTokenCannotSpeakForAWorker) {
  Must(Submit());
  Use(MakeToken("rig", v1::ROLE_WORKER));
  const v1::Task task = *NextShard();
  Use(MakeToken("rig", v1::ROLE_WORKER));
  EXPECT_EQ(Report(task, {Result(CaseId(0))}).status().code(), StatusCode::kPermissionDenied);
  v1::LeaveRequest leave;
  *leave.mutable_worker() = worker_;
  EXPECT_EQ(Call<v1::LeaveResponse>(leave).status().code(), StatusCode::kPermissionDenied);
  Use(MakeToken("ann", v1::ROLE_VIEWER));
  EXPECT_EQ(Info().finished(), 0);
}

TEST_F(ServiceTest, RevokingATokenEndsItsOpenStream) {
  Must(Submit());
  Use(MakeToken("ann", v1::ROLE_VIEWER));
  v1::WatchRunRequest request;
  request.set_run_id(run_id_);
  Event event;
  EXPECT_THAT(connection_->Download(request, event,
                                    [&] { return access_->Revoke(access_->List()[0].id()); }),
              FailsWith(StatusCode::kUnauthenticated, "revoked"));
}

TEST_F(ServiceTest, TheLastAdminStaysAndTcpNeedsTokens) {
  EXPECT_THAT(RpcServer::Start({Must(ParseAddress("tcp://127.0.0.1:0"))}, served()).status(),
              FailsWith(StatusCode::kFailedPrecondition, "needs tokens"));
  MakeToken("root", v1::ROLE_ADMIN);
  EXPECT_THAT(access_->Revoke(access_->List()[0].id()),
              FailsWith(StatusCode::kFailedPrecondition, "last"));
}

}  // namespace
}  // namespace torchcts
