# The libraries and target recipes of everything but the executor.

# Left to the packages below, -pthread comes only with a second configuration, and rebuilds all.
set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS process regex)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)
find_package(ZLIB REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(pugixml CONFIG REQUIRED)

# One precompiled header serves every service target: parsing these is most of a file's cost.
set(TORCHCTS_COMMON_HEADERS
    <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <optional> <set> <thread>
    <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/status/statusor.h>
    <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
    <absl/strings/str_split.h> <absl/synchronization/mutex.h> <absl/time/time.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>
    <nlohmann/json.hpp>)

function(torchcts_precompile name)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE protobuf::libprotobuf nlohmann_json::nlohmann_json)
  target_precompile_headers(${name} PRIVATE ${TORCHCTS_COMMON_HEADERS} ${ARGN})
  torchcts_summarise_pch(${name})
endfunction()
torchcts_precompile(service_pch)

# A static library of a folder's sources, less its main.cc, linked to the libraries that follow.
function(torchcts_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources} ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_precompile_headers(${name} REUSE_FROM service_pch)
endfunction()

function(torchcts_program name main)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# Builds a folder's files into a target, as the rows {"NAME", "TEXT"} of embedded_files.inc.
function(torchcts_embed target folder)
  file(GLOB paths CONFIGURE_DEPENDS ${folder}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
  set(rows "")
  foreach(path IN LISTS paths)
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND rows "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${target}/embedded_files.inc CONTENT "@rows@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target})
endfunction()

# CLI11 is compiled once here, and not again in each file that has flags.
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
