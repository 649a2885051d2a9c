//! The package's build script. It compiles `hook.c` into the library that `hook.rs` carries.

use std::env;
use std::path::PathBuf;

const SOURCE: &str = "src/build/hook.c";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("hook.so");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(std::fs::write(library, "")?);
    }
    // The compiler alone, without the flags for the program itself, such as `-static`.
    let tool = cc::Build::new().no_default_flags(true).try_get_compiler()?;
    let status = std::process::Command::new(tool.path())
        .args(
            tool.args()
                .iter()
                .filter(|arg| !arg.as_encoded_bytes().starts_with(b"-")),
        )
        .args(["-O1", "-s", "-shared", "-fPIC", "-nostdlib"])
        .args(["-ffreestanding", "-fno-stack-protector", SOURCE, "-o"])
        .arg(library)
        .status()?;
    Ok(status
        .success()
        .then_some(())
        .ok_or("cannot compile hook.c")?)
}
