file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} torchcts/v1/*.proto
     grpc/health/v1/*.proto)
set(messages)
set(services)
foreach(proto IN LISTS protos)
  string(REGEX REPLACE "\\.proto$" "" stem ${CMAKE_CURRENT_BINARY_DIR}/${proto})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(grpc_flags)
  list(APPEND messages ${stem}.pb.cc)
  if(proto MATCHES "_service\\.proto$")
    list(APPEND services ${stem}.grpc.pb.cc)
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(grpc_flags --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
                   --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I. --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${grpc_flags} ${proto}
    DEPENDS ${proto}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
add_custom_target(generated_sources DEPENDS ${messages} ${services})

add_library(api_messages STATIC ${messages})
add_dependencies(api_messages generated_sources)
target_include_directories(api_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(api_messages PUBLIC protobuf::libprotobuf)
target_precompile_headers(api_messages REUSE_FROM service_pch)

add_library(api_services STATIC ${services})
target_link_libraries(api_services PUBLIC api_messages gRPC::grpc++)
target_precompile_headers(api_services REUSE_FROM service_pch)

torchcts_library(shared shared api_messages nlohmann_json::nlohmann_json Boost::process)
target_link_libraries(shared PRIVATE spdlog::spdlog OpenSSL::Crypto ZLIB::ZLIB)
torchcts_library(rpc rpc shared gRPC::grpc++)
