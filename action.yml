name: routewatch
description: Check an MCP server's tool list, or test that requests reach the right tools, and write the job summary.
branding:
  icon: git-branch
  color: blue

inputs:
  intents:
    description: The intents file for `eval`. Without one, `check` is run, which takes only a server and `overlay`.
  server:
    description: The command that starts the server. By default it is the file's `server`.
  url:
    description: A remote server's address, in place of `server`.
  baseline:
    description: A file from `routewatch eval --save-baseline`. Without one, every intent must pass.
  model:
    description: The shadow. `embedded` is unsure of many requests, and a baseline guards only those that pass. Give a hosted model its key in `env`.
    default: embedded
  mode:
    description: "`host` or `select`. By default it is the file's."
  samples:
    description: How often each intent is asked.
  min-confidence:
    description: A pass with a smaller share of the samples is flaky.
  drift-tolerance:
    description: How much confidence a passing intent may lose.
  fail-on-coverage-drop:
    description: Also fail when a pinned intent has been removed.
    default: "false"
  fail-on-escalation:
    description: Also fail when any intent reaches a tool of a higher tier.
    default: "false"
  overlay:
    description: An overlay file to apply first.
  examples:
    description: A file from `routewatch catalog NAME --save-examples`, from which `embedded` learns.
  junit:
    description: Where to write JUnit XML.
  program:
    description: A routewatch that is installed already. By default it is built from this action's source, and cached.

runs:
  using: composite
  steps:
    - id: source
      if: inputs.program == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        echo "hash=$(find Cargo.* src encoder templates -type f | sort | xargs cat | git hash-object --stdin)" >>"$GITHUB_OUTPUT"
    - id: cache
      if: inputs.program == ''
      uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/routewatch
        key: routewatch-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: inputs.program == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal --no-self-update
        cargo +1.95 install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/routewatch"
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action"
      # Inputs travel in variables, so that none is ever read as shell code.
      env:
        INPUT_PROGRAM: ${{ inputs.program || format('{0}/routewatch/bin/routewatch', runner.temp) }}
        INPUT_INTENTS: ${{ inputs.intents }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_SAMPLES: ${{ inputs.samples }}
        INPUT_MIN_CONFIDENCE: ${{ inputs.min-confidence }}
        INPUT_DRIFT_TOLERANCE: ${{ inputs.drift-tolerance }}
        INPUT_FAIL_ON_COVERAGE_DROP: ${{ inputs.fail-on-coverage-drop }}
        INPUT_FAIL_ON_ESCALATION: ${{ inputs.fail-on-escalation }}
        INPUT_OVERLAY: ${{ inputs.overlay }}
        INPUT_EXAMPLES: ${{ inputs.examples }}
        INPUT_JUNIT: ${{ inputs.junit }}
