# For a backend's .gitlab-ci.yml. docs/deploy.md lists the variables to set.
default:
  # What builds the backend, for the workers' Python and PyTorch. It needs no device.
  image: registry.example/my-backend-build:1.0

wheel:
  stage: build
  script:
    - python -m pip wheel --no-deps --wheel-dir dist .
  artifacts:
    paths: [dist/]

conformance:
  stage: test
  needs: [wheel]
  timeout: 2h
  interruptible: true
  before_script:
    # From your own copy of the wheel: the name torchcts on PyPI is another project's.
    - python -m pip install "$TORCHCTSD_WHEEL"
  script:
    # The job's id and not the pipeline's, or a retry would only get a cancelled run back.
    - >-
      torchcts run --backend-wheel dist/*.whl --request-id "gitlab-$CI_JOB_ID"
      --junitxml results/junit.xml
  artifacts:
    when: always
    paths: [results/]
    reports:
      junit: results/junit.xml
