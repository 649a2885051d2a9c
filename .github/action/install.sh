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

source_dir=$(cd "$(dirname "$0")/../.." && pwd)
install_dir=${RUNNER_TEMP:?}/regguard-install
case ${RUNNER_OS:-} in
# Windows on Arm runs the x86-64 binary too.
Windows) platform=windows-x86_64 exe=.exe ;;
*) platform=$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m) exe= ;;
esac

output() { printf '%s=%s\n' "$1" "$2" >>"${GITHUB_OUTPUT:?}"; }
fail() { echo "::error title=Cannot install regguard::$1" && exit 2; }
has() { command -v "$1" >/dev/null; }
manifest() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" "$source_dir/Cargo.toml" | head -n 1; }

sha256() {
    if has sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi
}

fetch() {
    if has curl; then
        curl --fail --silent --show-error --location --retry 2 --max-time 120 --output "$2" "$1"
    elif has wget; then
        wget --quiet --timeout=120 --output-document "$2" "$1"
    else
        echo "There is neither curl nor wget." && return 1
    fi
}

# By content, because a branch's name says nothing of what it holds.
source_key() (
    cd "$source_dir"
    find Cargo.toml Cargo.lock src policies -type f | LC_ALL=C sort |
        while IFS= read -r file; do sha256 "$file"; done |
        { cat && (ldd --version 2>&1 || true) | head -n 1; } | sha256 | cut -c 1-32
)

fall_back() {
    echo "$1 Building regguard from source."
    key=$(source_key)
    output cache-dir "$install_dir/$key"
    output cache-key "regguard-$platform-$key"
}

download() {
    version=$(manifest version)
    asset=regguard-$version-$platform$exe
    sums=$source_dir/.github/action/SHA256SUMS
    pinned=$([ ! -f "$sums" ] || awk -v asset="$asset" '$2 == asset { print $1 }' "$sums")
    [ -n "$pinned" ] || { fall_back "This revision pins no release of $asset." && return; }

    url=${REGGUARD_RELEASES_URL:-$(manifest repository)/releases/download}/v$version/$asset
    mkdir -p "$install_dir"
    draft=$install_dir/$asset.part
    fetch "$url" "$draft" || { fall_back "Could not download $url." && return; }
    found=$(sha256 <"$draft" | cut -d ' ' -f 1)
    if [ "$found" != "$pinned" ]; then
        rm -f "$draft"
        fail "The checksum of $url is $found, not the pinned $pinned. The file was not run. Check the release or its mirror."
    fi
    chmod +x "$draft"
    mv "$draft" "$install_dir/regguard$exe"
    output path "$install_dir/regguard$exe"
}

build() {
    root=$install_dir/$(source_key)
    if [ ! -f "$root/bin/regguard$exe" ]; then
        has cargo || fail "There is no release to download and no cargo to build one. Use a released tag of the Action, or install Rust $(manifest rust-version) or later first."
        # From its own folder, so that the project's Rust settings do not apply.
        (cd "$source_dir" && cargo install --locked --path . --root "$root" --target-dir "$install_dir/target")
    fi
    output path "$root/bin/regguard$exe"
}

case ${1:-} in
download | build) "$1" ;;
*) fail "Usage: install.sh download|build" ;;
esac
