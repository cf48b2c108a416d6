cmake_minimum_required(VERSION 3.25)
project(torchctsd VERSION 0.1.0 LANGUAGES CXX)

option(TORCHCTS_TESTS "Build the tests and the sim backend" ON)

include(cmake/settings.cmake)
include(cmake/service.cmake)
include(cmake/torch.cmake)
if(TORCHCTS_TESTS)
  include(cmake/sanitizers.cmake)
endif()

add_subdirectory(proto)
add_subdirectory(migrations)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(cli)

if(TORCHCTS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
