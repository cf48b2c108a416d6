version: v2
lint:
  use: [STANDARD]
  ignore: [grpc] # Its names are gRPC's.
breaking:
  use: [FILE]
  # A worker only ever meets the executor of its own release.
  ignore: [torchcts/v1/executor.proto]
