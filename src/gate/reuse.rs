//! Keeps a whole build's measurement, so that the run after an accept needs no build.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::outside::{OWN_FOLDER, Outside, stamp, unignored};
use crate::build::compile::Versions;
use crate::build::environment::inherited_digest;
use crate::build::{Compile, results};
use crate::config::policy::Policy;
use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::measure::{self, Measured, Request};
use crate::model::{Function, Measurement, Scope, Toolchain, UnitCount};
use crate::read::saved;
use crate::report::{self, Listing};
use crate::util::digest::digest;
use crate::util::{actions, console, files};

/// The extension of a [`KeptParent`].
const PARENT: &str = "parent";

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
            .ok()
            .and_then(|bytes| files::write_own(&path, &bytes, 0o600).ok())
            .map(|()| path.clone())
    };
    if let Some(kept) = kept.filter(fits)
        && let Some(mut measured) = kept.recall(request, root)
    {
        console::note(
            "these sources were measured before, with this command and compiler, so nothing is built (--rebuild builds them)",
        );
        measured.kept_at = keep(&Kept { terms, ..kept });
        return Ok(measured);
    }
    for outdated in [&path, &path.with_extension(PARENT)] {
        let _ = std::fs::remove_file(outdated);
    }
    let mut measured = measure::measure(request)?;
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
        measured.kept_at = keep(&kept);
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
        let (outside, mut versions) = (
            Outside::of(request, root, ".".as_ref(), compiles)?,
            Versions::default(),
        );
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
        let outside = Outside::of(request, root, ".".as_ref(), &compiles)?;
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
            kept_at: None,
        })
    }
}

/// A parent's figures, which hold for as long as the measurement that they are kept beside.
pub struct KeptParent {
    path: PathBuf,
    key: String,
}

impl KeptParent {
    pub fn at(beside: &Path, commit: &str, request: &Request) -> Self {
        Self {
            path: beside.with_extension(PARENT),
            key: format!("{commit} {:?}\n", request.cuda),
        }
    }

    pub fn get(&self) -> Option<Measurement> {
        let kept = std::fs::read(&self.path).ok()?;
        let saved = saved::parse(kept.strip_prefix(self.key.as_bytes())?);
        Some(saved.ok()?.measurement)
    }

    /// A failure only costs the next run a build.
    pub fn set(&self, listing: &Listing) {
        let mut kept = self.key.clone().into_bytes();
        if report::json::measurement(listing, &mut kept).is_ok() {
            let _ = files::write_own(&self.path, &kept, 0o600);
        }
    }
}
