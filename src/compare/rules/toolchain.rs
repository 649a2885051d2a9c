//! `toolchain`: the compiler, a source's flags or a kernel library is not the baseline's.

use super::{Check, Hit, Run, Weight};
use crate::model::{Effect, ToolchainChange};

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::FLAGS;
use crate::util::words::listed;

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
    let flags = flags(run).map(|effect| (FLAGS, Hit::of(effect)));
    compiler.into_iter().chain(flags).chain(library).collect()
}

fn flags(run: &Run) -> Option<Effect> {
    let (before, after) = (run.before?, run.after);
    let Some(first) = after.with_other_flags(before).next() else {
        let lacks_them =
            before.flags.is_empty() && !before.units.is_empty() && !after.flags.is_empty();
        return lacks_them.then_some(Effect::FlagsUnknown);
    };
    let [old, new] = [before, after].map(|side| {
        BTreeSet::from_iter(
            side.flags[first]
                .iter()
                .flat_map(|flags| flags.split_whitespace()),
        )
    });
    let sides = [old.difference(&new), new.difference(&old)].map(|mut own| own.join(" "));
    Some(Effect::Flags(Box::new((
        listed(after.with_other_flags(before))?,
        sides,
    ))))
}
