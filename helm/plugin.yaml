# For Helm 4. Helm 3 takes the binary itself, and fails to load its plugins if this one is among them.
apiVersion: v1
type: postrenderer/v1
name: selector-guard
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: selector-guard
