//! `registers`: the count rose, or among namesakes it may have.

use super::{Change, Check, Hit, Paired, Weight, register_ratio};
use crate::compare::pairing::{MatchKind, Reach};
use crate::model::{Basis, Effect, Kind, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    pairing,
    covered_by: &[Rule::Launch, Rule::Occupancy, Rule::Spills],
    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    const COUNTS: [Metric; 2] = [Metric::Registers, Metric::ScalarRegisters];
    COUNTS.into_iter().find_map(|metric| change.rise(metric))?;
    let registers = change.after.figures.registers?;
    let hit = |effect| Hit::new(change.moved(COUNTS), effect);
    let kept = change
        .occupancy()
        .filter(|_| change.rise(Metric::Registers).is_some());
    let Some(kept) = kept.filter(|kept| kept.after >= kept.before) else {
        return Some(hit(Effect::None));
    };
    let lost_step = change
        .occupancy_by_registers()
        .filter(|step| step.after < step.before);
    Some(match lost_step.zip(change.after.block_size) {
        Some((smaller_blocks, bound)) if !change.knows_block() => hit(Effect::FreeAtBound {
            bound,
            smaller_blocks,
        })
        .weighing(Weight::Doubtful),
        Some((_, block)) => hit(Effect::FreeAtBlockSize(block)),
        None => hit(Effect::WithinStep {
            occupancy: kept.after,
            unit: kept.unit,
            top: change.target?.top_of_step(
                registers,
                change
                    .after
                    .block_size
                    .filter(|_| kept.basis != Basis::SmallerBlocks),
            ),
        }),
    })
}

/// One of several namesakes is gone, so one of the others may be what it became.
fn pairing(paired: &Paired) -> Option<Hit> {
    let (Paired { run, pair }, gone) = (paired, paired.gone(Kind::Kernel)?);
    let effect = if run.scope.is_part() {
        // Shards are judged together later, with every namesake.
        (pair.has_namesakes && run.scope.shard.is_none() && pair.reach == Reach::Unknown)
            .then_some(Effect::PartlyRebuilt)
    } else {
        // A row that a partial update kept can only be a namesake's where the kernel has copies.
        let is_recount = match pair.match_kind {
            MatchKind::Superseded => run.copied.contains(&*gone.name),
            _ => pair.is_recount,
        };
        is_recount.then_some(Effect::Recount {
            more: false,
            registers: gone.figures.registers?,
        })
    };
    Some(Hit::of(effect?).weighing(Weight::Doubtful))
}
