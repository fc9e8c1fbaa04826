- id: selector-guard
  name: selector-guard
  description: Refuses a commit that changes an immutable Kubernetes selector. Give `--base REF`, or a baseline and the manifests, in `args`.
  language: rust
  entry: selector-guard check
  files: \.(ya?ml|json)$
  # A selector is judged against the whole render, not only the files that changed.
  pass_filenames: false
