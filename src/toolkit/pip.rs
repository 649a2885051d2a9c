//! The user's own pip, with whatever index and proxy it is set to use.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::{CudaRequest, Version, names_in};
use crate::util::process::{ask, ask_within};

const INDEX_LIMIT: Duration = Duration::from_secs(120);
const PACKAGE: &str = "cuda-toolkit";
/// pip passes over an extra that a release lacks, as early ones lack cuobjdump.
const EXTRAS: &str = "nvcc,cudart,cccl,crt,nvvm,cuobjdump";

fn pip() -> Result<Command> {
    let spellings = [
        "python3 -m pip",
        "python -m pip",
        "pip3",
        "pip",
        "py -m pip",
    ];
    let command = |spelling: &str| {
        let mut words = spelling.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words);
        // These settings guard the user's own packages, which are not touched.
        command
            .env("PIP_REQUIRE_VIRTUALENV", "0")
            .env("PIP_USER", "0");
        command
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("PIP_ROOT_USER_ACTION", "ignore");
        command
    };
    let works = |spelling: &&str| ask(command(spelling).arg("--version")).is_some();
    spellings.into_iter().find(works).map(command).context(
        "installing CUDA needs pip, and none was found. Install Python with pip, \
         or install the toolkit another way and put nvcc on PATH",
    )
}

/// Installs the newest release that `wanted` covers, and says which that is.
pub fn install(
    wanted: &CudaRequest,
    target: &Path,
    run: impl Fn(Command) -> Result<bool>,
) -> Result<Version> {
    let extras = [EXTRAS].iter().chain(&wanted.libraries).join(",");
    let mut pip = pip()?;
    pip.args([
        "install",
        "--only-binary=:all:",
        "--no-warn-conflicts",
        "--target",
    ])
    .arg(target)
    .arg(format!("{PACKAGE}[{extras}]=={}.*", wanted.version));
    if !run(pip)? {
        bail!(
            "pip could not install CUDA {wanted}; its own message is above. Choose one of the \
             versions from 13.0 on that `pip index versions {PACKAGE}` lists, or check pip's \
             access to its index"
        );
    }
    installed(target).with_context(|| format!("pip reported success but did not install {PACKAGE}"))
}

/// The release that pip installed in this folder.
pub fn installed(target: &Path) -> Option<Version> {
    names_in(target).find_map(|name| {
        let version = name
            .strip_prefix("cuda_toolkit-")?
            .strip_suffix(".dist-info")?;
        version.split(".post").next()?.parse().ok()
    })
}

pub fn versions() -> Result<Vec<Version>> {
    let answer =
        ask_within(pip()?.args(["index", "versions", PACKAGE]), INDEX_LIMIT).unwrap_or_default();
    let list = answer
        .lines()
        .find_map(|line| line.strip_prefix("Available versions: "));
    let list = list.with_context(|| {
        format!("cannot list the published toolkits; see why `pip index versions {PACKAGE}` fails")
    })?;
    Ok(list
        .split(", ")
        .filter_map(|version| version.trim().parse().ok())
        .collect())
}
