//! The options that say what to measure and what to judge it by.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::build;
use crate::config::workspace::Workspace;
use crate::gate::Invocation;
use crate::gpu;
use crate::measure::Request;
use crate::model::{Shard, check_variant_name};

/// What `check`, `update` and `show` measure, and by which files.
#[derive(clap::Args)]
pub struct Source {
    /// A build log (`-` is standard input), a binary or a folder of them, a baseline, or a measurement
    #[arg(value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The build command, run as given, with no shell
    #[arg(last = true, value_name = "BUILD")]
    pub build: Vec<OsString>,
    /// Put that nvcc (12.4, 13.4.3, 13.4+cublas) first on the build's PATH, installing it when needed
    #[arg(long, value_name = "VERSION")]
    pub cuda: Option<String>,
    /// Leave the build's PATH and LD_PRELOAD alone; it must then give XL and NVHPC their verbose flags itself
    #[arg(long, env = "REGGUARD_NO_SHIMS", value_parser = clap::builder::FalseyValueParser::new())]
    pub no_shims: bool,
    /// Hide the compilers' lines of figures from the build's output, as on a terminal
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten)]
    pub coverage: Coverage,
    #[command(flatten)]
    pub files: BaselineOptions,
}

/// What the measurement is a measurement of.
#[derive(clap::Args)]
pub struct Coverage {
    /// Use .regguard/baselines/NAME.yml; one variant per toolkit or build configuration [default: default]
    #[arg(long, value_name = "NAME", value_parser = variant)]
    pub variant: Option<String>,
    /// This run is one part of a variant's build; implies --partial
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Only part was rebuilt: absent kernels are neither findings nor removed
    #[arg(long)]
    pub partial: bool,
    /// The GPU to compile GCC's PTX for (repeatable), or that of a log that names none
    #[arg(long, value_name = "sm_NN", value_parser = arch)]
    pub arch: Vec<String>,
}

/// What to judge by.
#[derive(clap::Args, Default)]
pub struct BaselineOptions {
    /// Use this baseline file
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// A policy file, or default, strict or advisory [default: .regguard/policy.yml if present]
    #[arg(long, value_name = "PATH|PRESET")]
    pub policy: Option<String>,
}

pub fn variant(name: &str) -> Result<String> {
    check_variant_name(name).map(|()| name.to_owned())
}

pub fn arch(name: &str) -> Result<String> {
    ensure!(
        gpu::is_ptxas_arch(name),
        "an architecture is written like sm_80 or sm_90a; code for AMD names its own"
    );
    Ok(name.to_owned())
}

impl Coverage {
    /// A request with nothing to measure yet.
    pub fn request(&self) -> Request<'_> {
        Request {
            variant: self.variant.as_deref(),
            shard: self.shard,
            partial: self.partial,
            archs: &self.arch,
            ..Request::default()
        }
    }
}

impl Source {
    pub fn invocation<'a>(&'a self, workspace: &'a Workspace) -> Invocation<'a> {
        let request = Request {
            source_root: Some(&workspace.root),
            inputs: &self.inputs,
            build: &self.build,
            cuda: self.cuda.as_deref(),
            running: build::Options {
                no_shims: self.no_shims,
                quiet: self.quiet,
                ..build::Options::default()
            },
            ..self.coverage.request()
        };
        Invocation {
            workspace,
            request,
            baseline: self.files.baseline.as_deref(),
            policy: self.files.policy.as_deref(),
            changed: false,
        }
    }
}
