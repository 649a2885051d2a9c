//! Checkouts of the Action in which a tiny crate and a script stand for regguard.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::SOURCE_ROOT;

pub const SCRIPT: &str = ".github/action/install.sh";

/// The name of version 1.2.3's binary for this `RUNNER_OS`.
pub fn asset(os: &str) -> String {
    let arch = std::env::consts::ARCH.replace("powerpc64", "ppc64le");
    match os {
        "Windows" => "regguard-1.2.3-windows-x86_64.exe".to_owned(),
        _ => format!("regguard-1.2.3-linux-{arch}"),
    }
}

fn write(root: &Path, path: &str, text: &str) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

/// A checkout whose repository is `home`, which pins `release` as `asset` and builds `main`.
pub fn write_checkout(root: &Path, home: &str, asset: &str, release: &str, main: &str) {
    for script in [SCRIPT, ".github/action/fetch.cjs"] {
        write(
            root,
            script,
            &std::fs::read_to_string(Path::new(SOURCE_ROOT).join(script)).unwrap(),
        );
    }
    let package = "name = \"regguard\"\nversion = \"1.2.3\"\n";
    let digest = Sha256::digest(release);
    let sum: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let sums = format!("00  {asset}.whl\n{sum}  {asset}\n");
    let manifest = format!("[package]\n{package}repository = \"{home}\"\n[workspace]\n");

    write(root, ".github/action/SHA256SUMS", &sums);
    write(root, "Cargo.toml", &manifest);
    write(
        root,
        "Cargo.lock",
        &format!("version = 4\n[[package]]\n{package}"),
    );
    write(root, "policies/default.yml", "");
    write(root, "src/main.rs", main);
}

/// A checkout whose release, kept in `home`, and whose build both run the `regguard` on PATH.
pub fn write_forwarding_release(root: &Path, home: &Path) {
    let release = "#!/bin/sh\nexec regguard \"$@\"\n";
    let main = r#"use std::os::unix::process::CommandExt;
        fn main() {
            let args = std::env::args_os().skip(1);
            panic!("{}", std::process::Command::new("regguard").args(args).exec());
        }"#;
    let asset = asset("Linux");
    write(home, &format!("releases/download/v1.2.3/{asset}"), release);
    write_checkout(
        root,
        &format!("file://{}", home.display()),
        &asset,
        release,
        main,
    );
}
