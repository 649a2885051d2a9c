//! Kernels whose name depends on whether the run knows their compiler.
//!
//! `gemm_128_gpu` is a kernel's own name under nvcc, and under NVHPC the region on line 128 of
//! `gemm`. A log may not say which, and it is then named `gemm::{region#1}`.

use std::collections::{HashMap, HashSet};

use super::{MatchKind, Pool};
use crate::gpu::names;
use crate::model::Text;

/// Pairs the names that the baseline has in their other spelling.
pub(super) fn link(pool: &mut Pool) {
    let Pool {
        before,
        after,
        linked,
    } = pool;
    if after.iter().all(|named| named[0].alias.is_none()) {
        return;
    }
    // A region's number holds only while its routine has as many regions.
    let mut surplus: HashMap<String, i64> = HashMap::new();
    let old = before.iter().map(|named| (&named[0].name, -1));
    let new = after
        .iter()
        .flat_map(|named| &named[0].alias)
        .map(|alias| (alias, 1));
    for (name, step) in old.chain(new) {
        *surplus.entry(names::unnumbered(name).0).or_default() += step;
    }
    let mut taken: HashSet<&Text> = HashSet::new();
    after.retain(|&new| {
        let find = |name: &Text| before.binary_search_by_key(&name, |old| &old[0].name).ok();
        let alias = new[0].alias.as_ref();
        let alias = alias.filter(|alias| surplus[&names::unnumbered(alias).0] == 0);
        let Some(at) = alias
            .and_then(find)
            .filter(|_| find(&new[0].name).is_none())
        else {
            return true;
        };
        let kind = match new[0].alias == new[0].symbol {
            true => MatchKind::Misspelled,
            false => MatchKind::Respelled,
        };
        taken.insert(&before[at][0].name);
        linked.push((before[at], new, kind));
        false
    });
    before.retain(|old| !taken.contains(&old[0].name));
}
