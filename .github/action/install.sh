#!/bin/sh
# Puts regguard on a runner for action.yml. On Windows it runs in Git's bash.
#
#   install.sh download   Fetch the release that SHA256SUMS, beside this file, pins.
#                         Outputs `path`; or, if there is none to be had, `cache-dir` and
#                         `cache-key`, with which to cache the build.
#   install.sh build      Build this checkout, unless `cache-dir` holds it. Outputs `path`.
#
# REGGUARD_RELEASES_URL names a mirror of the releases.
set -eu

# A download needs no program but sh and one of curl, wget and the runner's own Node.
source_dir=$(cd "${0%/*}/../.." && pwd)
install_dir=${RUNNER_TEMP:?}/regguard-install
case ${RUNNER_ARCH:-$(uname -m)} in
X64 | x86_64) machine=x86_64 ;;
ARM64 | aarch64 | arm64) machine=aarch64 ;;
PPC64LE | ppc64le) machine=ppc64le ;;
*) machine=other ;;
esac
case ${RUNNER_OS:-Linux} in
# Windows on Arm runs the x86-64 binary too.
Windows) platform=windows-x86_64 exe=.exe ;;
Linux) platform=linux-$machine exe= ;;
*) platform=darwin-$machine exe= ;;
esac

output() { printf '%s=%s\n' "$1" "$2" >>"${GITHUB_OUTPUT:?}"; }
fail() { echo "::error title=Cannot install regguard::$1" && exit 2; }
has() { for program; do command -v "$program" >/dev/null || return; done; }

manifest() {
    while IFS='"' read -r key value _; do
        [ "$key" != "$1 = " ] || { echo "$value" && return; }
    done <"$source_dir/Cargo.toml"
}

pinned_sum() {
    [ -f "$source_dir/.github/action/SHA256SUMS" ] || return 0
    while read -r sum name; do
        [ "$name" != "$1" ] || echo "$sum"
    done <"$source_dir/.github/action/SHA256SUMS"
}

# The runner keeps its Node in `externals`, which it mounts in a job's container as /__e.
find_node() {
    for node in /__e/node*/bin/node "$RUNNER_TEMP"/../../externals/node*/bin/node node; do
        "$node" -e 'process.exit(typeof fetch === "function" ? 0 : 1)' 2>/dev/null && echo "$node" && return
    done
    return 1
}

has_sha256() { has sha256sum || has shasum; }
sha256() {
    if has sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

# Downloads $1, and prints its SHA-256. If that is $2, the file becomes the program $3.
fetch() {
    if ! { { has curl || has wget; } && has_sha256 && has mkdir chmod mv rm; }; then
        node=$(find_node) || { echo "There is no Node, and no curl or wget with sha256sum." >&2 && return 1; }
        "$node" "$source_dir/.github/action/fetch.cjs" "$@"
        return
    fi
    mkdir -p "${3%/*}"
    if has curl; then
        curl --fail --silent --show-error --location --retry 2 --max-time 120 --output "$3.part" "$1"
    else
        wget --quiet --timeout=120 --output-document "$3.part" "$1"
    fi || return 1
    sum=$(sha256 <"$3.part")
    if [ "${sum%% *}" = "$2" ]; then chmod +x "$3.part" && mv "$3.part" "$3"; else rm -f "$3.part"; fi
    echo "${sum%% *}"
}

# By content, because a branch's name says nothing of what it holds.
source_key() (
    cd "$source_dir"
    find Cargo.toml Cargo.lock src policies -type f | LC_ALL=C sort |
        while IFS= read -r file; do sha256 "$file"; done |
        { cat && (ldd --version 2>&1 || true) | head -n 1; } | sha256 | cut -c 1-32
)

cannot_build() {
    fail "$1 Use a released tag of the Action, give it a preinstalled \`binary\`, or install Rust $(manifest rust-version) or later first."
}

fall_back() {
    { has_sha256 && has find sort cat head cut; } || cannot_build "$1 This container lacks the programs to build regguard."
    echo "$1 Building regguard from source."
    key=$(source_key)
    output cache-dir "$install_dir/$key"
    output cache-key "regguard-$platform-$key"
}

download() {
    version=$(manifest version)
    asset=regguard-$version-$platform$exe
    pinned=$(pinned_sum "$asset")
    [ -n "$pinned" ] || { fall_back "This revision pins no release of $asset." && return; }

    url=${REGGUARD_RELEASES_URL:-$(manifest repository)/releases/download}/v$version/$asset
    found=$(fetch "$url" "$pinned" "$install_dir/regguard$exe") || { fall_back "Could not download $url." && return; }
    [ "$found" = "$pinned" ] ||
        fail "The checksum of $url is $found, not the pinned $pinned. The file was not run. Check the release or its mirror."
    output path "$install_dir/regguard$exe"
}

build() {
    root=$install_dir/$(source_key)
    if [ ! -f "$root/bin/regguard$exe" ]; then
        has cargo || cannot_build "There is no release to download and no cargo to build one."
        # From its own folder, so that the project's Rust settings do not apply.
        (cd "$source_dir" && cargo install --locked --path . --root "$root" --target-dir "$install_dir/target")
    fi
    output path "$root/bin/regguard$exe"
}

case ${1:-} in
download | build) "$1" ;;
*) fail "Usage: install.sh download|build" ;;
esac
