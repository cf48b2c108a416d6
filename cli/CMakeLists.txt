torchcts_share(client_python ${CMAKE_CURRENT_SOURCE_DIR}/python)
torchcts_library(manifest_file manifest_file manifest tomlplusplus::tomlplusplus)

# CLI11 is compiled once here, and not again in each command's file.
file(CONFIGURE OUTPUT cli11.cc CONTENT [[
#include <CLI/CLI.hpp>
#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/ExtraValidators_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/TypeTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>
]])
add_library(cli11 STATIC ${CMAKE_CURRENT_BINARY_DIR}/cli11.cc)
target_compile_definitions(cli11 PUBLIC CLI11_COMPILE)
target_compile_options(cli11 PRIVATE -O1)
target_link_libraries(cli11 PUBLIC CLI11::CLI11)

torchcts_library(client . manifest_file plan report toolchain rpc cli11)
torchcts_program(torchcts main.cc client)

# All that `torchcts run` needs.
add_custom_target(programs)
add_dependencies(programs torchcts torchctsd torchcts-worker torchcts-executor)
