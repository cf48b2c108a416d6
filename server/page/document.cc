#include "server/page/document.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <map>

#include "proto/shared/digest.h"
#include "proto/shared/zlib_stream.h"

namespace torchcts {
namespace {

constexpr std::string_view kCommonStyles[] = {"theme.css", "base.css"};
constexpr std::string_view kCommonScripts[] = {"dom.js", "format.js", "blocks.js", "frame.js"};

std::string_view Asset(std::string_view name) {
  static const std::map<std::string_view, std::string_view> assets = {
#include "embedded_files.inc"
  };
  return assets.at(name);
}

std::string Join(std::span<const std::string_view> common, std::span<const std::string_view> own) {
  std::string text;
  for (const auto& names : {common, own}) {
    for (const std::string_view name : names) absl::StrAppend(&text, "\n", Asset(name));
  }
  return text;
}

// How a content security policy allows just this text.
std::string HashSource(std::string_view text) {
  std::string bytes;
  if (!absl::HexStringToBytes(Sha256(text), &bytes)) return "'none'";
  return absl::StrCat("'sha256-", absl::Base64Escape(bytes), "'");
}

}  // namespace

std::string DataBlock(std::string_view name, std::string_view json) {
  return absl::StrCat(R"(<script type="application/octet-stream" data-block=")", name, "\">",
                      absl::Base64Escape(Deflate(json)), "</script>\n");
}

std::string RenderDocument(const Document& document) {
  const std::string style = Join(kCommonStyles, document.styles);
  const std::string script = Join(kCommonScripts, document.scripts);
  const std::string policy = absl::StrCat(
      "default-src 'none'; script-src ", HashSource(script), "; style-src ", HashSource(style),
      "; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
      document.live ? "; connect-src 'self'" : "");
  return absl::StrReplaceAll(Asset("page.html"), {{"{{policy}}", policy},
                                                  {"{{style}}", style},
                                                  {"{{blocks}}", document.blocks},
                                                  {"{{script}}", script}});
}

}  // namespace torchcts
