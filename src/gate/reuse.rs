//! Keeps a whole build's measurement, so that the run after an accept needs no build.

use std::collections::{BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use crate::build::compile::{self, Versions};
use crate::build::environment::inherited_digest;
use crate::build::inputs::{self, Scanner};
use crate::build::plain::Plain;
use crate::build::{Compile, results};
use crate::config::policy::Policy;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::names;
use crate::measure::scratch::paths_in;
use crate::measure::{self, Measured, Request};
use crate::model::{Function, Scope, Toolchain, UnitCount};
use crate::read::saved;
use crate::report::{self, Listing};
use crate::util::digest::digest;
use crate::util::{actions, console, files};

const OWN_FOLDER: &str = ".regguard";
/// A folder with more, as behind a link to a disk of data, is not worth comparing.
const MOST_FILES: usize = 50_000;

/// When a kept measurement may stand in for the build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Never,
    AfterAccept,
    /// Also for the same change again, and in a fresh checkout.
    ForChange,
}

#[derive(Serialize, Deserialize)]
struct Kept {
    /// Digests of the tree outside its `.regguard`, before the build and after it.
    trees: [u64; 2],
    /// One of that folder.
    terms: u64,
    /// One of what the build takes from elsewhere.
    outside: u64,
    compiles: Vec<(Compile, Toolchain)>,
    /// As JSON.
    measurement: String,
}

pub fn measure(request: &Request, root: &Path, policy: &Policy, reuse: Reuse) -> Result<Measured> {
    let root = &files::real(root);
    // In a workflow, a branch's own run is the check on all that is reused.
    let is_whole = request.inputs.is_empty()
        && !request.partial
        && (reuse == Reuse::ForChange || !actions::is_running());
    let Some(path) = is_whole.then(|| place(request)).flatten() else {
        return measure::measure(request);
    };
    let (started, own) = (SystemTime::now(), unignored(root));
    let folder = root.join(OWN_FOLDER);
    let Some((before, terms)) = stamp(root, &own).zip(stamp(&folder, &unignored(&folder))) else {
        return measure::measure(request);
    };
    let kept = std::fs::read(&path)
        .ok()
        .and_then(|bytes| rmp_serde::from_slice(&bytes).ok());
    let fits = |kept: &Kept| {
        let ([is_fresh, is_built], is_accepted) =
            (kept.trees.map(|then| then == before), kept.terms != terms);
        match reuse {
            Reuse::Never => false,
            // The verdict is the one that its last run would have had with this accept.
            Reuse::ForChange if actions::is_running() => (is_built || is_fresh) && is_accepted,
            Reuse::AfterAccept => is_built && is_accepted,
            Reuse::ForChange => is_built || is_fresh && is_accepted,
        }
    };
    // A failure to keep it only costs the next run a build.
    let keep = |kept: &Kept| {
        rmp_serde::to_vec(kept)
            .map(|bytes| files::write_own(&path, &bytes, 0o600))
            .is_ok()
    };
    if let Some(kept) = kept.filter(fits)
        && let Some(measured) = kept.recall(request, root)
    {
        console::note(
            "these sources were measured before, with this command and compiler, so nothing is built (--rebuild builds them)",
        );
        keep(&Kept { terms, ..kept });
        return Ok(measured);
    }
    let _ = std::fs::remove_file(&path);
    let measured = measure::measure(request)?;
    // Somebody may have saved a file meanwhile.
    let is_source = |path: &PathBuf| {
        FileType::of(path).map_or(own.contains(path), |kind| {
            kind.is_code() || own.contains(path) && !kind.is_binary()
        })
    };
    let is_edited = own
        .iter()
        .cloned()
        .chain(unignored(root))
        .any(|path| is_source(&path) && files::is_changed_since(&path, started));
    if !is_edited
        && let Some(kept) = Kept::of(&measured, request, root, policy, (before, terms, started))
    {
        keep(&kept);
    }
    Ok(measured)
}

fn place(request: &Request) -> Option<PathBuf> {
    let command = (
        request.build,
        request.cuda,
        request.archs,
        request.running.no_shims,
    );
    let run = (
        env!("CARGO_PKG_VERSION"),
        std::env::current_dir().ok()?,
        inherited_digest(),
    );
    let key = digest(&format!(
        "{:?}",
        (command, run, request.variant, request.shard)
    ));
    Some(results::folder()?.join(key).with_extension("whole"))
}

impl Kept {
    /// Only of a build that went on in the tree, and whose every kernel is from a compile that it ran.
    fn of(
        measured: &Measured,
        request: &Request,
        root: &Path,
        policy: &Policy,
        (before, terms, started): (u64, u64, SystemTime),
    ) -> Option<Self> {
        let Measured {
            measurement,
            scope,
            compiles,
            ..
        } = measured;
        let is_compiled = |row: &Function| {
            row.unit
                .as_ref()
                .is_some_and(|unit| measurement.flags.contains_key(&unit.stored_source()))
        };
        let is_sound = measurement.diagnostics.is_empty()
            && measurement.toolchain.is_known()
            && measurement.prebuilt.is_empty()
            && !compiles.is_empty()
            && measurement.kernels.iter().all(is_compiled);
        (is_sound
            && compiles
                .iter()
                .all(|compile| files::real(&compile.dir).starts_with(root)))
        .then_some(())?;
        let (outside, mut versions) = (Outside::of(request, root, compiles)?, Versions::default());
        (!outside
            .files
            .iter()
            .any(|path| files::is_changed_since(path, started)))
        .then_some(())?;
        let stored = |compile: &Compile| {
            let environment = compile.environment.trimmed();
            (
                Compile {
                    environment,
                    ..compile.clone()
                },
                versions.of(compile).clone(),
            )
        };
        let mut json = Vec::new();
        report::json::measurement(
            &Listing {
                measurement,
                scope,
                policy,
            },
            &mut json,
        )
        .ok()?;
        Some(Self {
            trees: [before, stamp(root, &unignored(root))?],
            terms,
            outside: outside.digest()?,
            compiles: compiles.iter().map(stored).collect(),
            measurement: String::from_utf8(json).ok()?,
        })
    }

    fn recall(&self, request: &Request, root: &Path) -> Option<Measured> {
        let restored = |(compile, _): &(Compile, _)| Compile {
            environment: compile.environment.restored(),
            ..compile.clone()
        };
        let (compiles, mut versions) = (
            Vec::from_iter(self.compiles.iter().map(restored)),
            Versions::default(),
        );
        let outside = Outside::of(request, root, &compiles)?;
        let is_same = self
            .compiles
            .iter()
            .all(|(compile, then)| then.is_known() && versions.of(compile) == then)
            && outside.digest() == Some(self.outside);
        let saved = saved::parse(self.measurement.as_bytes())
            .ok()
            .filter(|_| is_same)?;
        let mut measurement = saved.measurement;
        names::assign(&mut measurement);
        Some(Measured {
            units: Some(UnitCount {
                compiled: 0,
                total: measurement.units.len(),
            }),
            measurement,
            scope: Scope {
                variant: saved.variant,
                shard: saved.shard,
                partial: false,
            },
            compiles,
            only_configures: false,
        })
    }
}

/// What a build takes from outside the tree.
struct Outside {
    plain: Plain,
    /// Those that its commands name, or that its sources may include.
    files: BTreeSet<PathBuf>,
    /// With the system's and the toolkit's headers, which the scan leaves out.
    folders: BTreeSet<PathBuf>,
}

impl Outside {
    /// `None` where it may take anything. In a workflow it may, since that workflow's own steps set up the machine.
    fn of(request: &Request, root: &Path, compiles: &[Compile]) -> Option<Self> {
        let environment = request.environment().ok()?;
        let plain = match actions::is_running() {
            true => Plain::default(),
            false => Plain::of(request.build, &files::real(".".as_ref()), &environment)?,
        };
        let operands = plain.lines.iter().flat_map(|(words, dir)| {
            words
                .iter()
                .flat_map(|word| paths_in(word))
                .map(|path| dir.join(path))
        });
        let (mut scanner, mut is_open) = (Scanner::new(root), false);
        let read = compiles.iter().chain(&plain.compiles).flat_map(|compile| {
            let options = compile::options_files(&compile.args).map(|file| compile.dir.join(file));
            let sources = Vec::from_iter(
                compile
                    .words
                    .iter()
                    .filter(|word| file_type::is_source(word))
                    .map(|word| files::real(&compile.dir.join(word))),
            );
            let included = scanner.closure(Some(compile), sources.into_iter());
            is_open |= included
                .keys()
                .any(|file| scanner.includes.scan(file).has_computed_include);
            included
                .into_keys()
                .chain(options)
                .chain(compile.named_files())
                .chain([compile.program.clone()])
        });
        let files = BTreeSet::from_iter(operands.chain(read));
        (actions::is_running() || !is_open).then_some(())?;
        let outside = |paths: BTreeSet<PathBuf>| {
            paths
                .into_iter()
                .map(|path| files::real(&path))
                .filter(|path| !path.starts_with(root))
        };
        Some(Self {
            files: outside(files).filter(|path| path.is_file()).collect(),
            folders: outside(
                plain
                    .compiles
                    .iter()
                    .flat_map(inputs::header_folders)
                    .collect(),
            )
            .collect(),
            plain,
        })
    }

    /// The commands are part of it, since a makefile may include another from anywhere.
    fn digest(&self) -> Option<u64> {
        let files = Vec::from_iter(self.files.iter().map(|path| (path, files::hash(path))));
        let folders: Option<Vec<_>> = self
            .folders
            .iter()
            .map(|folder| stamp(folder, &HashSet::new()))
            .collect();
        let mut hasher = Xxh3Default::new();
        (&self.plain.lines, files, folders?).hash(&mut hasher);
        Some(hasher.finish())
    }
}

/// A digest of all below a folder. What is not among its `own` files may be large, so it counts by size and time.
fn stamp(folder: &Path, own: &HashSet<PathBuf>) -> Option<u64> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    walk.filter_entry(is_of_build);
    let mut hasher = Xxh3Default::new();
    let entries = Vec::from_iter(walk.build().take(MOST_FILES));
    (entries.len() < MOST_FILES).then_some(())?;
    for path in entries
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
    {
        match own.contains(&path) {
            true => files::hash(&path).hash(&mut hasher),
            false => path
                .metadata()
                .ok()
                .map(|facts| (facts.len(), files::changed(&facts)))
                .hash(&mut hasher),
        }
        path.hash(&mut hasher);
    }
    Some(hasher.finish())
}

/// The files that git would keep, hidden ones too.
fn unignored(folder: &Path) -> HashSet<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).filter_entry(is_of_build);
    walk.build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| !path.is_dir())
        .collect()
}

fn is_of_build(entry: &ignore::DirEntry) -> bool {
    entry.depth() == 0
        || [".git", OWN_FOLDER]
            .iter()
            .all(|name| entry.file_name() != *name)
}
