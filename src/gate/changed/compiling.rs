//! Compiles the touched sources of a tree, or finds their results, and measures them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::UNIX_EPOCH;

use anyhow::{Result, bail};
use object::{Object, ObjectSymbol};
use rayon::prelude::*;

use super::job::Job;
use super::side::Side;
use super::touch::Touched;
use crate::build::compile::Versions;
use crate::build::recompile;
use crate::build::results::{Compiled, Results};
use crate::build::{Status, Step};
use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::gpu::product::Product;
use crate::measure::{Measured, Request, apart};
use crate::model::{Function, Text};
use crate::util::digest::digest;
use crate::util::{console, files};

pub struct Compiler {
    results: Results,
    pub versions: Versions,
    /// By key, what this run found or made.
    done: HashMap<String, Compiled>,
    /// The keys of what it made.
    made: HashSet<String>,
}

/// A tree's measurement.
pub struct Outcome {
    pub measured: Measured,
    /// How many of its GPU units this run compiled.
    pub compiled: usize,
    /// The names of its kernels that another file can launch.
    pub exported: HashSet<String>,
}

impl Compiler {
    pub fn new(keeps_results: bool) -> Result<Self> {
        Ok(Self {
            results: Results::open(keeps_results)?,
            versions: Versions::default(),
            done: HashMap::new(),
            made: HashSet::new(),
        })
    }

    /// `label` follows each source's name in the progress.
    pub fn measure(
        &mut self,
        side: &Side,
        touched: &mut Touched,
        request: &Request,
        label: &str,
    ) -> Result<Outcome> {
        let mut jobs = Vec::new();
        for (name, source) in &side.sources {
            let is_touched = touched.has(name);
            for job in source.jobs.iter().filter(|job| {
                is_touched && (job.is_gpu || FileType::of(&job.source) == Some(FileType::Cpp))
            }) {
                let words = touched.mentions.used_words(source, job);
                let files =
                    Vec::from_iter(source.read.iter().map(|(name, file)| (name, file.hash)));
                let made_by = (
                    env!("CARGO_PKG_VERSION"),
                    self.versions.of(&job.compile).to_string(),
                    job.is_gpu,
                );
                let output = side.spell(&job.output.to_string_lossy());
                jobs.push((
                    digest(&format!("{:?}", (made_by, name, output, words, files))),
                    name,
                    job,
                ));
            }
        }
        self.compile(&jobs, side, label)?;

        let (gpu, host): (Vec<_>, Vec<_>) = jobs.iter().partition(|(.., job)| job.is_gpu);
        let step = |(key, _, job): &&(String, &Text, &Job)| Step {
            compile: Some((*job.compile).clone()),
            assembly: None,
            sources: vec![job.source.clone()],
            output: files::real_but_last(&job.output),
            hash: files::hash(&self.done[key].object),
            kept: Some(self.done[key].object.clone()),
            status: Status::Apart,
            report: self.done[key].report.clone(),
            toolchain: self.versions.of(&job.compile).clone(),
            started: UNIX_EPOCH,
        };
        let steps = Vec::from_iter(gpu.iter().map(step));
        let host = Vec::from_iter(host.iter().map(|(key, ..)| self.done[key].object.clone()));
        let untouched = BTreeSet::from_iter(
            side.gpu_sources()
                .map(|(name, _)| name.clone())
                .filter(|name| !touched.has(name)),
        );
        let measured = apart::measure(request, side.root, (&steps, &host), untouched)?;
        let with_host_code = gpu
            .iter()
            .filter(|(.., job)| !Product(&job.compile.words).makes_cubin());
        let symbols = HashSet::from_iter(
            with_host_code.flat_map(|(key, ..)| global_symbols(&self.done[key].object)),
        );
        Ok(Outcome {
            compiled: gpu
                .iter()
                .filter(|(key, ..)| self.made.contains(key))
                .count(),
            exported: exported(&measured.measurement.kernels, &symbols),
            measured,
        })
    }

    fn compile(&mut self, jobs: &[(String, &Text, &Job)], side: &Side, label: &str) -> Result<()> {
        let (mut due, mut seen) = (Vec::new(), HashSet::new());
        for one @ (key, ..) in jobs.iter().filter(|(key, ..)| seen.insert(key)) {
            if !self.done.contains_key(key) {
                match self.results.get(key) {
                    Some(found) => drop(self.done.insert(key.clone(), found)),
                    None => due.push(one),
                }
            }
        }
        let (started, results) = (AtomicUsize::new(0), &self.results);
        let (sources, read_at) = (&side.sources, side.read_at);
        let read = HashSet::<&PathBuf>::from_iter(side.all_read());
        let compile = |(key, name, job): &&(String, &Text, &Job)| {
            let nth = started.fetch_add(1, Ordering::Relaxed) + 1;
            console::note(format_args!(
                "[{nth}/{}] compiling {name}{label}",
                due.len()
            ));
            let run = |scratch: &_| {
                let report = recompile::apart(&job.compile, &job.source, job.is_gpu, scratch)?;
                let mut read = sources[*name].read.iter();
                match read.find(|(_, file)| files::is_changed_since(&file.path, read_at)) {
                    Some((file, _)) => bail!("{file} was written meanwhile; run this again"),
                    None => Ok(report),
                }
            };
            let made = results.make(key, &job.compile, |path| read.contains(path), run);
            Ok((
                key.clone(),
                made.map_err(|error| {
                    error.context(format!("the compile of {name}{label} failed"))
                })?,
            ))
        };
        let made: Result<Vec<_>> = due.iter().par_bridge().map(compile).collect();
        for (key, compiled) in made? {
            self.made.insert(key.clone());
            self.done.insert(key, compiled);
        }
        Ok(())
    }
}

fn global_symbols(path: &Path) -> Vec<String> {
    let bytes = std::fs::read(path).unwrap_or_default();
    let Ok(file) = object::File::parse(&*bytes) else {
        return Vec::new();
    };
    let defined = file
        .symbols()
        .filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    defined
        .filter_map(|symbol| symbol.name().ok().map(str::to_owned))
        .collect()
}

/// No other file can spell a lambda's type, and a library launches its own kernels.
fn exported(kernels: &[Function], symbols: &HashSet<String>) -> HashSet<String> {
    // clang gives a kernel's host function another name.
    let stubs = Vec::from_iter(symbols.iter().filter(|symbol| {
        symbol.contains("__device_stub__") && !symbol.contains("__device_stub__Z")
    }));
    let own = kernels.iter().filter(|row| {
        !row.name.contains('#') && !names::is_library(&row.name, row.symbol.as_deref())
    });
    let name = |row: &Function| {
        let name = identifier(&row.name);
        let stub = format!("__device_stub__{name}");
        (symbols.contains(row.symbol.as_deref()?)
            || stubs.iter().any(|symbol| symbol.contains(&stub)))
        .then_some(name)
    };
    own.filter_map(name).collect()
}

/// `a::f<int>(int)` as `f`.
pub fn identifier(name: &str) -> String {
    names::template(name)
        .rsplit("::")
        .next()
        .unwrap_or_default()
        .to_owned()
}
