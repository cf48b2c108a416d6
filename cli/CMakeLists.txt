torchcts_share(client_python ${CMAKE_CURRENT_SOURCE_DIR}/python)
torchcts_library(manifest_file manifest_file manifest tomlplusplus::tomlplusplus)

# The executor compiles these too, so that both read the corpus alike.
torchcts_library(path_shapes ${TORCHCTS_ROOT}/worker/executor/shapes shared)

torchcts_library(compare compare plan report path_shapes)

torchcts_library(client . compare manifest_file path_shapes coverage page toolchain rpc cli11)
torchcts_program(torchcts main.cc client)

# All that `torchcts run` needs.
add_custom_target(programs)
add_dependencies(programs torchcts torchctsd torchcts-worker torchcts-executor)
