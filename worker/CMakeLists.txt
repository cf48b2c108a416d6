torchcts_library(toolchain toolchain shared)
torchcts_library(agent agent toolchain rpc)
torchcts_program(torchcts-worker agent/main.cc agent cli11)
add_subdirectory(executor)

# What the built-in executor was compiled against, and what one for another PyTorch is built from.
torchcts_share(python ${Python3_EXECUTABLE})
torchcts_share(libtorch ${TORCH_CPU_LIBRARY})
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
torchcts_share(source/nlohmann ${JSON_INCLUDE_DIR}/nlohmann)
torchcts_share(source/worker/executor ${CMAKE_CURRENT_SOURCE_DIR}/executor)
