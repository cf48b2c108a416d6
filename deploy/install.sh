#!/usr/bin/env bash
# Installs torchctsd and a PyTorch into a private environment, for people who have none.
set -euo pipefail

usage() {
  cat <<'TEXT'
usage: install.sh PACKAGE      a torchctsd wheel or tarball
       install.sh --uninstall
  TORCHCTS_TORCH_VARIANT      cpu, cuda (nvidia), rocm (amd, hip) or xpu (intel). Default: detected
  TORCHCTS_BASE_PYTHON        the interpreter that the environment is made from. Default: python3
  TORCHCTS_NON_INTERACTIVE=1  never ask
  TORCHCTS_UPGRADE_TORCH=1    replace a PyTorch that is out of range
  TORCHCTS_TORCH_INDEX        a package index to get PyTorch from, in place of the variant's
  TORCHCTS_HOME               where it goes. Default: ~/.torchctsd
  TORCHCTS_BIN_DIR            where its commands go. Default: ~/.local/bin
TEXT
}

# Those that have a packaged contract lie within this range.
oldest=2.7.0
beyond=2.16.1
home=${TORCHCTS_HOME:-$HOME/.torchctsd}
bin_dir=${TORCHCTS_BIN_DIR:-$HOME/.local/bin}
python=$home/venv/bin/python
mark=$home/.installed-by-torchctsd
commands=(torchcts torchctsd torchcts-worker)

say() { printf 'install.sh: %s\n' "$*" >&2; }
fail() { say "$@" && exit 1; }
may_ask() { [ "${TORCHCTS_NON_INTERACTIVE:-${BACKEND_VALIDATOR_NON_INTERACTIVE:-}}" != 1 ] && [ -t 0 ]; }
is_ours() { [ "$(readlink "$bin_dir/$1")" = "$home/venv/bin/$1" ]; }

uninstall() {
  [ -e "$mark" ] || fail "nothing of ours is installed in $home"
  for name in "${commands[@]}"; do
    if is_ours "$name"; then rm "$bin_dir/$name"; fi
  done
  rm -rf "$home/venv" "$home/programs" "$home/unpacked" "$mark"
  rmdir --ignore-fail-on-non-empty "$home"
  say "removed $home. Your results and the cache (~/.cache/torchcts) were left."
}

detect_variant() {
  local found=()
  if type -P nvidia-smi >/dev/null && nvidia-smi -L >/dev/null 2>&1; then found+=(cuda); fi
  if type -P rocminfo >/dev/null || [ -e /dev/kfd ]; then found+=(rocm); fi
  if type -P xpu-smi >/dev/null || type -P sycl-ls >/dev/null; then found+=(xpu); fi
  local answer=
  if [ "${#found[@]}" -gt 1 ] && may_ask; then
    read -r -p "Which PyTorch (${found[*]} or cpu)? [${found[0]}] " answer
  fi
  echo "${answer:-${found[0]:-cpu}}"
}

# Sets `variant`, and `index` where it is not pip's own.
choose_variant() {
  local wheels=https://download.pytorch.org/whl
  variant=$(tr -d '[:space:]' <<<"${TORCHCTS_TORCH_VARIANT:-$(detect_variant)}")
  case ${variant,,} in
    cpu) variant=cpu index=$wheels/cpu ;;
    cuda | nvidia) variant=cuda index= ;;
    rocm | amd | hip) variant=rocm index=$wheels/rocm7.1 ;;
    xpu | intel) variant=xpu index=$wheels/xpu ;;
    mps) fail "mps needs macOS, and these packages are for Linux" ;;
    *) fail "TORCHCTS_TORCH_VARIANT is '$variant'; allowed: cpu, cuda, rocm, xpu" ;;
  esac
  index=${TORCHCTS_TORCH_INDEX:-$index}
}

make_environment() {
  if [ -n "$(ls -A "$home" 2>/dev/null)" ] && [ ! -e "$mark" ]; then
    fail "$home holds something else; set TORCHCTS_HOME to a new folder"
  fi
  local base=${TORCHCTS_BASE_PYTHON:-python3}
  "$base" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    fail "needs Python 3.10 or later as $base; name another in TORCHCTS_BASE_PYTHON"
  mkdir -p "$home" && touch "$mark"
  "$python" -m pip --version >/dev/null 2>&1 || "$base" -m venv "$home/venv" ||
    fail "$base cannot make a virtual environment; on Debian, install python3-venv"
}

install_torch() {
  say "installing PyTorch for $variant"
  "$python" -m pip install ${index:+--index-url "$index"} "torch>=$oldest,<$beyond" ||
    fail "pip could not install PyTorch; TORCHCTS_TORCH_INDEX names another place to get it"
  echo "$variant" >"$mark"
}

torch_version() {
  "$python" -I -c 'import torch; print(torch.__version__)' ||
    fail "\`import torch\` fails in $python; mend that, or run install.sh --uninstall and start again"
}

ensure_torch() {
  if [ -n "${TORCHCTS_TORCH_VARIANT:-}" ] && [ -s "$mark" ] && [ "$(<"$mark")" != "$variant" ]; then
    say "replacing the PyTorch for $(<"$mark")"
    "$python" -m pip uninstall --quiet --yes torch
  fi
  "$python" -I -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))' || install_torch
  local version numbers answer=
  version=$(torch_version)
  numbers=$(grep -oE '^[0-9]+(\.[0-9]+)*' <<<"$version")
  if [ "$numbers" != "$beyond" ] && printf '%s\n' "$oldest" "$numbers" "$beyond" | sort -CV; then
    return
  fi
  say "warning: PyTorch $version is outside the range that was tried, $oldest up to $beyond"
  if [ "${TORCHCTS_UPGRADE_TORCH:-}" != 1 ] && may_ask; then read -r -p "Replace it? [y/N] " answer; fi
  if [ "${TORCHCTS_UPGRADE_TORCH:-}" = 1 ] || [[ ${answer,,} == y* ]]; then
    install_torch
    torch_version >/dev/null
  else
    say "keeping it; TORCHCTS_UPGRADE_TORCH=1 replaces it"
  fi
}

install_package() {
  "$python" -m pip install --quiet numpy
  if [[ $1 == *.whl ]]; then
    "$python" -m pip install --quiet --force-reinstall --no-deps "$1"
    return
  fi
  rm -rf "$home/unpacked" && mkdir "$home/unpacked"
  tar -xzf "$1" -C "$home/unpacked" --strip-components=1 && [ -x "$home/unpacked/bin/torchcts" ] ||
    fail "$1 is no torchctsd tarball, or is damaged"
  rm -rf "$home/programs" && mv "$home/unpacked" "$home/programs"
  for name in "${commands[@]}"; do
    printf '#!/usr/bin/env bash\n# Runs a program from torchctsd.\nTORCHCTS_OWN_PYTHON=%q exec %q "$@"\n' \
      "$python" "$home/programs/bin/$name" >"$home/venv/bin/$name"
    chmod +x "$home/venv/bin/$name"
  done
}

link_commands() {
  mkdir -p "$bin_dir"
  for name in "${commands[@]}"; do
    if is_ours "$name" || ln -s "$home/venv/bin/$name" "$bin_dir/$name" 2>/dev/null; then continue; fi
    say "warning: $bin_dir/$name is another program's, and was left; call $home/venv/bin/$name"
  done
  [[ :$PATH: == *:"$bin_dir":* ]] || say "add $bin_dir to your PATH"
}

[[ $home == /* ]] || home=$PWD/$home python=$PWD/$python mark=$PWD/$mark
case $#:${1:-} in
  1:--uninstall) uninstall ;;
  1:-h | 1:--help) usage ;;
  1:*.whl | 1:*.tar.gz)
    [ -f "$1" ] || fail "there is no file $1"
    choose_variant
    make_environment
    ensure_torch
    install_package "$1"
    link_commands
    say "installed $("$home/venv/bin/torchcts" --version). Next: torchcts doctor"
    ;;
  *) usage >&2 && exit 2 ;;
esac
