name: selector-guard
description: Fails a pull request that changes an immutable Kubernetes selector, and annotates the line.
branding:
  icon: shield
  color: blue
inputs:
  paths:
    description: The render, as files or folders, one to a line.
    required: true
  baseline:
    description: Locks or earlier renders, one to a line. The render is tested against each.
    required: true
  namespace:
    description: The namespace of objects that name none.
    default: ""
  config:
    description: A SelectorGuard resource.
    default: ""
runs:
  using: composite
  steps:
    # Inputs travel as variables, so that the shell never reads one as code.
    - shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        BASELINE: ${{ inputs.baseline }}
        NAMESPACE: ${{ inputs.namespace }}
        CONFIG: ${{ inputs.config }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
