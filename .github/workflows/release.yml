# Releases the version in Cargo.toml. Start it by hand on the default branch.
name: release

on: workflow_dispatch

permissions: {}

concurrency:
  group: release
  cancel-in-progress: false

jobs:
  build:
    name: Build for ${{ matrix.platform }}
    strategy:
      matrix:
        include:
          # musl where Rust has it, since a static glibc can crash when it resolves a name.
          - platform: linux-x86_64
            runner: ubuntu-24.04
            target: x86_64-unknown-linux-musl
          - platform: linux-aarch64
            runner: ubuntu-24.04-arm
            target: aarch64-unknown-linux-musl
          - platform: linux-ppc64le
            runner: ubuntu-24.04
            target: powerpc64le-unknown-linux-gnu
            cross: powerpc64le-linux-gnu
            emulator: qemu-ppc64le
          - platform: windows-x86_64
            runner: windows-2025
            target: x86_64-pc-windows-msvc
            suffix: .exe
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
      CROSS: ${{ matrix.cross }}
      EMULATOR: ${{ matrix.emulator }}
      SUFFIX: ${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Install musl's C compiler
        if: endsWith(matrix.target, '-musl')
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
      - name: Install the cross compiler
        if: matrix.cross
        run: |
          sudo apt-get update
          sudo apt-get install --yes "gcc-$CROSS" qemu-user
          mkdir -p .cargo
          printf '[target.%s]\nlinker = "%s-gcc"\n' "$TARGET" "$CROSS" > .cargo/config.toml
      - name: Install Rust and maturin
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          rustup default 1.95
          pipx install maturin==1.16.0
      - name: Build the static binary and its wheel
        env:
          RUSTFLAGS: -C target-feature=+crt-static
        run: |
          maturin build --release --locked --target "$TARGET" --compatibility manylinux2014 --out dist
          binary=target/$TARGET/release/regguard$SUFFIX
          version=$(${EMULATOR:+"$EMULATOR"} "$binary" --version)
          cp "$binary" "dist/regguard-${version#regguard }-$PLATFORM$SUFFIX"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.platform }}
          path: dist
          if-no-files-found: error

  release:
    name: Tag and release
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write # the tag and the release
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      # Only the tagged commit holds checksums, so the Action never pairs a binary with
      # another revision's action.yml.
      - name: Pin the checksums, tag and publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tag=v$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -n 1)
          (cd dist && sha256sum regguard-*) > .github/action/SHA256SUMS
          git add .github/action/SHA256SUMS
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --message "Pin the binaries of $tag"
          gh auth setup-git
          git push origin "HEAD:refs/tags/$tag"
          gh release create "$tag" --verify-tag --generate-notes dist/* .github/action/SHA256SUMS

  pypi:
    name: Publish the wheels
    needs: release
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # trusted publishing
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - run: pipx run uv publish --trusted-publishing always dist/*.whl
