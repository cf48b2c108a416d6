#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "proto/shared/text.h"
#include "torchcts/v1/lab_service.pb.h"

namespace torchcts {
namespace {

absl::Status ListTokens(LabCall& call) {
  ASSIGN_OR_RETURN(const auto list,
                   call.lab.AskAll<v1::ListTokensResponse>(v1::ListTokensRequest()));
  std::vector<std::vector<std::string>> rows = {{"ID", "NAME", "ROLE", "MADE", ""}};
  for (const v1::TokenInfo& token : list.tokens()) {
    rows.push_back({token.id(), token.name(), EnumWord(v1::Role_Name(token.role())),
                    LocalTime(token.create_time()), token.revoked() ? "revoked" : ""});
  }
  return call.Show(list, Table(rows, "There are no tokens; `torchctsd init` makes the first."));
}

}  // namespace

void AddTokensCommand(CLI::App& app, int& exit_code) {
  CLI::App& tokens = *app.add_subcommand("tokens", "List, create and revoke tokens");
  tokens.require_subcommand(0, 1);
  SetLabAction(tokens, exit_code, ListTokens);
  const auto word = std::make_shared<std::string>();
  const auto role = std::make_shared<std::string>();

  CLI::App& create = *tokens.add_subcommand("create", "Print a new token, this once");
  create.add_option("name", *word, "Whose it is; the owner of what it submits")->required();
  create.add_option("--role", *role)
      ->required()
      ->check(CLI::IsMember({"viewer", "submitter", "worker", "admin"}, CLI::ignore_case));
  SetLabAction(create, exit_code, [word, role](LabCall& call) {
    v1::CreateTokenRequest request;
    request.set_name(ValidUtf8(*word));
    if (v1::Role value{}; v1::Role_Parse("ROLE_" + absl::AsciiStrToUpper(*role), &value))
      request.set_role(value);
    ASSIGN_OR_RETURN(const auto response, call.lab.Ask<v1::CreateTokenResponse>(request));
    return call.Show(response, response.secret());
  });

  CLI::App& revoke = *tokens.add_subcommand("revoke", "Refuse a token from now on");
  revoke.add_option("id", *word, "As `torchcts tokens` lists it")->required();
  SetLabAction(revoke, exit_code, [word](LabCall& call) {
    v1::RevokeTokenRequest request;
    request.set_id(ValidUtf8(absl::AsciiStrToLower(*word)));
    ASSIGN_OR_RETURN(const auto response, call.lab.Ask<v1::RevokeTokenResponse>(request));
    return call.Show(response, absl::StrCat("Revoked ", request.id(), "."));
  });
}

}  // namespace torchcts
