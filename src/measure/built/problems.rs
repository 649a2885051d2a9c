//! What there is to say of files that give no figures.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use super::find;
use crate::measure::join::Binary;
use crate::model::{Code, Diagnostic};
use crate::read::binary::{Cubin, Stage, Unreported};
use crate::util::words::listed;

/// An input must be read. A file that a build happened to write only adds to the log, if there is one.
pub fn unreadable(label: &str, error: &anyhow::Error, named: bool) -> Diagnostic {
    let says = |advice: &str| format!("Cannot read {label}: {error:#}. {advice}");
    match named {
        _ if error.is::<Unreported>() => Code::UnreadableBinary.says(says(
            "Build it again. If it is whole, it may be from a newer compiler: update regguard.",
        )),
        true => Code::UnreadableBinary.says(says(
            "Build or copy it again. If it is whole, it may be from a newer CUDA toolkit: \
             update regguard, or measure the build's log instead.",
        )),
        false => Code::UnreadableBinary.says_mildly(says("Launch bounds in it were not seen.")),
    }
}

/// Whether the build only copied a file that the tree had before.
pub fn is_copy(file: &Binary, dir: &Path) -> bool {
    !file.named
        && file
            .path
            .as_deref()
            .is_some_and(|path| find::has_original(dir, path))
}

/// The GPU code in these files that has no figures.
pub fn without_figures(files: &[Binary], ran_ptxas: bool, dir: &Path) -> Vec<Diagnostic> {
    // A library holds what its objects do, so it is named only where no object is.
    let holding = |holds: &dyn Fn(&Binary) -> bool| {
        let mut found = Vec::from_iter(files.iter().filter(|file| holds(file)));
        if found.iter().any(|file| file.is_object()) {
            found.retain(|file| file.is_object());
        }
        Some((
            *found.first()?,
            listed(found.iter().map(|file| &file.label))?,
        ))
    };

    let foreign = holding(&|file| file.contents.foreign.is_some() && !is_copy(file, dir)).map(|(first, files)| {
        Code::Foreign.says(format!(
            "{files}: this holds {}, which regguard cannot measure, so a regression in it would pass. \
             Leave it out of the gated build, or expect it in the policy: `diagnostics: {{foreign-code: warning}}`.",
            first.contents.foreign.unwrap_or_default()
        ))
    });
    let ptx =
        holding(&|file| !file.contents.ptx_only.is_empty()).map(|(_, files)| ptx_only(&files));
    let links = files.iter().filter(|file| {
        let is_code = |cubin: &Cubin| {
            cubin.stage != Stage::Relocatable && (cubin.is_unreported || !cubin.code.is_empty())
        };
        !file.is_compiled_object() && file.cubins().any(is_code)
    });
    // A copy of a library is as old as the first file that held its code.
    let mut first_written: HashMap<u64, SystemTime> = HashMap::new();
    for file in files {
        for hash in &file.contents.lto_only {
            let first = first_written.entry(*hash).or_insert(file.modified);
            *first = file.modified.min(*first);
        }
    }
    let is_linked = |object: &Binary| {
        links.clone().any(|link| {
            let [all, own] = [link, object].map(|file| &file.contents.modules);
            // A stripped program does not say what it took.
            let may_have_it = all.is_empty() && link.contents.sources.is_empty()
                || own.is_empty()
                || own.iter().any(|module| all.contains(module));
            may_have_it
                && object
                    .contents
                    .lto_only
                    .iter()
                    .all(|hash| first_written[hash] <= link.modified)
        })
    };
    // With no other code, ptxas can only have run in a link.
    let is_logged = ran_ptxas && files.iter().all(|file| file.contents.cubins.is_empty());
    let is_unlinked = |file: &Binary| {
        !file.contents.lto_only.is_empty()
            && (file.named || file.is_own)
            && !is_logged
            && !is_linked(file)
    };
    let lto = holding(&is_unlinked).map(|(_, files)| {
        Code::UnlinkedRdc.says(format!(
            "Compiled for link-time optimisation, as with -dlto, or HIP's -fgpu-rdc, and no later device link was found: {files}. Such code has no \
             figures until it is linked. Build the program too, or give it as an input."
        ))
    });
    [foreign, lto, ptx].into_iter().flatten().collect()
}

pub fn ptx_only(files: &str) -> Diagnostic {
    Code::PtxOnly.says(format!(
        "{files} holds no machine code for some or all of its kernels, only PTX, which the driver \
         compiles at run time. Those are not gated: compile them for an `sm_` target too."
    ))
}
