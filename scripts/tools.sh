# shellcheck shell=bash
# Sourced by the other scripts: where installed tools live, and how they get there.

tools=${SELECTOR_GUARD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/selector-guard}

# from_conda_forge NAME PACKAGE...: installs the packages in $tools/NAME, unless exactly those are there.
from_conda_forge() {
  local prefix=$tools/$1 installer
  shift
  [ "$(cat "$prefix/.packages" 2>/dev/null)" = "$*" ] && return
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "cannot install $*: that needs micromamba, mamba or conda on PATH" >&2
    return 1
  }
  rm -rf "$prefix"
  "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  echo "$*" >"$prefix/.packages"
}

# Installs the locked npm packages, unless they are current.
node_packages() {
  [ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund >&2
}
