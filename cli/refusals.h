// What pytest and TorchCTS accept and we do not, refused by name and with the way out.
#pragma once

#include <string>
#include <string_view>

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

// Why `command` did not take `argument`. `command` may be the program itself.
std::string ExplainUnknown(const CLI::App& command, std::string_view argument);

}  // namespace torchcts
