# Everything that builds, tests and lints the project. ./dev installs it by itself.
name: torchctsd
channels:
  - conda-forge
dependencies:
  # The PyTorch that the built-in executor is compiled against, and what its sample databases import.
  - python=3.11
  - pytorch=2.12.1=cpu*
  - libtorch=2.12.1=cpu*
  - numpy
  # The service.
  - libgrpc=1.83.1
  - libprotobuf=7.35.1
  - libabseil=20260526
  - libboost-devel=1.91
  - libsqlite=3
  - spdlog=1.17
  - cli11=2
  - nlohmann_json=3
  - tomlplusplus=3
  - pugixml=1
  - openssl=3
  - prometheus-cpp=1
  # Building.
  - gxx_linux-64=15
  - sysroot_linux-64=2.28
  - cmake>=3.28
  - ninja
  - ccache
  - mold
  - patchelf
  - pip
  - setuptools
  # Testing and linting.
  - gtest
  - gmock
  - rapidcheck
  - pytest
  - pytest-xdist
  - ruff
  - mypy
  - shellcheck
  - buf=1
  - clang=22
  - clang-tools=22
