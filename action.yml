name: selector-guard
description: Fails a pull request that changes an immutable Kubernetes selector, and annotates the line.
branding:
  icon: shield
  color: blue
inputs:
  paths:
    description: One to a line. With `base`, the folders or globs to check, and by default the whole repository. With `baseline`, the rendered manifests.
    default: ""
  base:
    description: The Git ref to compare with. By default, the pull request's base branch. Check out with fetch-depth 0.
    default: ""
  values:
    description: With `base`, values files for the charts, one to a line. Each gives its own result.
    default: ""
  baseline:
    description: In place of `base`, locks or earlier renders, one to a line. The render is tested against each.
    default: ""
  accept:
    description: Objects whose errors are only warnings, as KIND/NAME, one to a line.
    default: ""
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
        BASE: ${{ inputs.base }}
        VALUES: ${{ inputs.values }}
        ACCEPT: ${{ inputs.accept }}
        BASELINE: ${{ inputs.baseline }}
        NAMESPACE: ${{ inputs.namespace }}
        CONFIG: ${{ inputs.config }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
