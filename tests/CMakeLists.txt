find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

# Tests are quick to run and slow to compile, so they are not optimised.
add_compile_options(-O0)
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)  # As the precompiled header has it.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/test-bin)
torchcts_precompile(test_pch <gmock/gmock.h> <gtest/gtest.h> <rapidcheck.h>)
target_link_libraries(test_pch PRIVATE GTest::gmock_main)

# One test program of a folder's sources, linked to the libraries that follow.
function(torchcts_test name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock_main rapidcheck)
  target_precompile_headers(${name} REUSE_FROM test_pch)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=67" TIMEOUT 900)
endfunction()

torchcts_test(shared_test proto rpc)
torchcts_test(manifest_test server/manifest manifest)
torchcts_test(plan_test server/plan plan)
torchcts_test(report_test server/report report)
torchcts_test(coverage_test server/coverage coverage)
torchcts_test(schedule_test server/schedule schedule)
torchcts_test(store_test server/store store)
torchcts_test(service_test server/service service)
target_compile_definitions(service_test PRIVATE TORCHCTS_SOURCE_DIR="${TORCHCTS_ROOT}")
torchcts_test(agent_test worker/agent agent)
torchcts_test(manifest_file_test cli/manifest_file manifest_file)
torchcts_test(compare_test cli/compare compare)
target_compile_definitions(compare_test PRIVATE TORCHCTS_SOURCE_DIR="${TORCHCTS_ROOT}")
torchcts_test(path_shapes_test worker/executor/shapes path_shapes)
torchcts_test(recording_test worker/executor/recording recording_format)

# With libtorch, and so without protobuf's headers.
torchcts_test(executor_test worker/executor executor_objects)
set_target_properties(executor_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD ON)
target_compile_definitions(executor_test PRIVATE TORCHCTS_SOURCE_DIR="${TORCHCTS_ROOT}")

# The simulated workers and watchers of `./dev bench lab`.
add_executable(lab-load bench/lab_load.cc)
target_link_libraries(lab-load PRIVATE agent store cli11)
target_compile_options(lab-load PRIVATE -O2)

# `./dev bench fuzz` takes its flags from here, and compiles it with clang.
add_library(fuzz_parsers OBJECT bench/fuzz_parsers.cc)
target_link_libraries(fuzz_parsers PRIVATE compare page)

add_subdirectory(sim)
