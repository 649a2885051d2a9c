//! What a run is asked to measure.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::built::Binaries;
use crate::build;
use crate::model::{Measurement, Shard};
use crate::util::environment::Environment;

/// What to measure, and what it is a measurement of.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub build: &'a [OsString],
    pub running: build::Options<'a>,
    /// The toolkit to put first on the build's PATH.
    pub cuda: Option<&'a str>,
    pub variant: Option<&'a str>,
    pub shard: Option<Shard>,
    pub partial: bool,
    /// The targets for PTX that is only compiled at run time, and of records whose log names none.
    pub archs: &'a [String],
    /// The project whose sources the binaries in a folder are meant to be of.
    pub source_root: Option<&'a Path>,
    /// The folder that the build runs in, and that inputs are in, if not the working one.
    pub dir: Option<&'a Path>,
    /// A source that names one of its kernels is not a probe, and an old object may be from one of its sources.
    pub baseline: Option<&'a Measurement>,
}

impl Request<'_> {
    /// The inherited environment, with the toolkit that was asked for. A fresh machine installs that now.
    pub fn environment(&self) -> anyhow::Result<Environment> {
        let mut environment = Environment::inherited();
        if let Some(confinement) = self.running.confinement {
            environment.set(crate::build::stage::SCRATCH, confinement.scratch);
        }
        (self.running.unset.iter()).for_each(|name| environment.remove(name));
        if let Some(toolkit) = self.cuda.map(crate::toolkit::provide).transpose()? {
            toolkit.select(&mut environment)?;
        }
        Ok(environment)
    }
}

impl Request<'_> {
    pub fn asks_baseline(&self) -> bool {
        !self.build.is_empty() || self.inputs.iter().any(|input| is_binary_input(input))
    }
}

/// Whether an input is a binary, or a folder of them.
pub fn is_binary_input(path: &Path) -> bool {
    Binaries::accepts(path)
}
