//! `toolchain`: the compiler or a kernel library is not the baseline's.

use super::{Check, Hit, Run, Weight};
use crate::model::{Effect, ToolchainChange};

pub(super) const CHECK: Check = Check { run, ..Check::NONE };

fn run(run: &Run) -> Vec<(&'static str, Hit)> {
    let change = run
        .before
        .and_then(|before| ToolchainChange::between(&before.toolchain, &run.after.toolchain));
    let compiler = change.map(|change| ("(toolchain)", Hit::of(Effect::Toolchain(change.into()))));
    // Even with no other finding, library kernels are gated again only after an update.
    let library = run.library_changed.then(|| {
        (
            "(libraries)",
            Hit::of(Effect::LibraryVersion).weighing(Weight::Ungated),
        )
    });
    compiler.into_iter().chain(library).collect()
}
