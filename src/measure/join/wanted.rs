//! Holds measured code to the nvcc that it should be from.
//!
//! Nothing shows whether code from another nvcc is a vendor's or is left from before an upgrade, so neither passes.

use std::collections::HashSet;

use super::file::Binary;
use super::shared_cubin::SharedCubin;
use crate::model::{Code, Compiler, Diagnostic, Toolchain};
use crate::util::words::listed;

const REMEDY: &str = "Build from clean. If it is a prebuilt library's, give no input that holds it. If it is meant to be from \
     another nvcc, allow it in the policy: `diagnostics: {other-compiler: warning}`.";

pub enum Wanted {
    /// By `--cuda`.
    Asked(Compiler),
    /// The build's steps have these, and any will do.
    Used(Toolchain),
    /// The build showed no nvcc and may use any of these, so code must be from each.
    Offered(Toolchain),
}

impl Wanted {
    /// The nvcc that this cubin should be from, if it is not.
    fn missed_by(&self, shared: &SharedCubin, made: &Compiler) -> Option<&Compiler> {
        let differs = |nvcc: &&Compiler| !nvcc.spells_out(made);
        match self {
            Self::Asked(nvcc) => Some(nvcc).filter(differs),
            // The ledger holds a step to its own compiler, which may be another toolkit's ptxas.
            _ if shared.is_compiled_by_step() => None,
            Self::Used(all) => {
                (all.compilers().next()).filter(|_| all.compilers().all(|one| differs(&one)))
            }
            Self::Offered(all) => all.compilers().find(differs),
        }
    }

    /// Code for link-time optimisation does not say which nvcc made it, so it must be a step's.
    pub(super) fn check_unlinked(&self, files: &[Binary]) -> Option<Diagnostic> {
        let compiled = files
            .iter()
            .filter(|file| file.step.is_some() && !file.contents.kind.is_bundle());
        let compiled = HashSet::<_>::from_iter(compiled.flat_map(|file| &file.contents.lto_only));
        let is_unseen = |file: &&Binary| {
            let contents = &file.contents;
            (file.named || file.is_own)
                && file.step.is_none()
                && !contents.lto_only.iter().all(|hash| compiled.contains(hash))
        };
        let wanted = match self {
            Self::Asked(nvcc) => nvcc,
            Self::Used(all) | Self::Offered(all) => all.compilers().next()?,
        };
        Some(Code::OtherCompiler.says(format!(
            "Nothing shows that {wanted} compiled the code for link-time optimisation in {}. {REMEDY}",
            listed(files.iter().filter(is_unseen).map(|file| &*file.label))?
        )))
    }

    pub(super) fn check(&self, measured: &[SharedCubin]) -> Option<Diagnostic> {
        if matches!(self, Self::Offered(all) if !all.is_known()) {
            return check_by_new_code(measured);
        }
        let (mut labels, mut made_by, mut wanted) = (Vec::new(), Toolchain::default(), None);
        for shared in measured.iter().filter(|shared| !is_made_now(shared)) {
            let made = nvcc_of(shared);
            if let Some((made, nvcc)) =
                made.and_then(|made| Some((made, self.missed_by(shared, made)?)))
            {
                labels.push(shared.label());
                made_by.extend([made.clone()]);
                wanted = Some(nvcc);
            }
        }
        let who = match self {
            Self::Asked(_) => "--cuda asks for",
            Self::Used(_) => "The build has",
            Self::Offered(_) => "PATH, CUDA_HOME or CUDA_PATH has",
        };
        Some(Code::OtherCompiler.says(format!(
            "{who} {}, but code from {made_by} is in {}. {REMEDY}",
            wanted?,
            listed(labels)?
        )))
    }
}

fn nvcc_of<'a>(shared: &'a SharedCubin) -> Option<&'a Compiler> {
    shared.compiler().filter(|made| &*made.family == "nvcc")
}

/// Where no nvcc can be asked, as outside a container, only what the build has just compiled shows which it has. A new
/// library may be linked from old objects.
fn check_by_new_code(measured: &[SharedCubin]) -> Option<Diagnostic> {
    let is_new = |shared: &&SharedCubin| {
        shared.files.iter().all(|file| file.fresh)
            && (shared.is_fresh_output() || is_made_now(shared))
    };
    let (new, old): (Vec<_>, Vec<_>) = measured.iter().partition(is_new);
    let used = Toolchain::from_iter(new.into_iter().filter_map(nvcc_of).cloned());
    let is_doubted = |shared: &&SharedCubin| {
        !is_made_now(shared)
            && !shared.is_compiled_by_step()
            && nvcc_of(shared).is_some_and(|made| !used.has(made))
    };
    Some(Code::OtherCompiler.says(format!(
        "Nothing shows that the build still has the toolkit that made {}. Build from clean, and give a container's \
         compiles -Xptxas -v. Or name that toolkit with --cuda, or check the files with no build.",
        listed(old.into_iter().filter(is_doubted).map(SharedCubin::label))?
    )))
}

/// Whether this run is known to have compiled it, or it has no code. Triton and CuPy bring compilers of their own, and
/// GCC's PTX has just been assembled.
fn is_made_now(shared: &SharedCubin) -> bool {
    let is_reported = shared.is_fresh() && shared.has_kernels() && !shared.reports.is_empty();
    let contents = &shared.origin().contents;
    let is_at_run_time = contents.is_from_cupy
        || !contents.regions.is_empty()
        || shared.kernels().any(|(_, kernel)| {
            kernel
                .producer
                .as_ref()
                .is_some_and(|own| &*own.family == "triton")
        });
    is_reported
        || is_at_run_time
        || (shared.is_fresh_output() && shared.is_compiled_by_step())
        || !shared.cubin.has_code()
}
