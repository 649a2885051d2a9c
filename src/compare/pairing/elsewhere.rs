//! Names of the baseline that part of a build seems to have, but that belong to files outside it.

use std::collections::{HashMap, HashSet};

use super::candidates::ALL_PAIRS;
use super::{Named, Part, Pool, Reach};
use crate::gpu::names;

fn function<'a>(named: Named<'a>) -> &'a str {
    names::without_parameters(&named[0].name)
}

fn is_filed(named: Named) -> bool {
    named.iter().all(|row| row.files.are_known())
}

/// Takes out the overloads of measured kernels. Other parameters may also be an edit, so where
/// files do not tell, the parameters must.
pub(super) fn take_overloads<'a>(pool: &mut Pool<'a>, part: Part) -> Vec<Named<'a>> {
    let mut families: HashMap<&str, [Vec<Named>; 2]> = HashMap::new();
    for &old in &pool.before {
        if part.reach_of_all(old) != Reach::Rebuilt && names::parameters(&old[0]).is_some() {
            families.entry(function(old)).or_default()[0].push(old);
        }
    }
    for &new in &pool.after {
        (families.entry(function(new))).and_modify(|[_, measured]| measured.push(new));
    }
    let mut taken = HashSet::new();
    for [stored, measured] in families.values().filter(|[_, new]| !new.is_empty()) {
        let lists: HashSet<_> = (measured.iter().map(|new| names::parameters(&new[0]))).collect();
        let rows = measured.iter().copied().flatten();
        let files: HashSet<_> = rows.flat_map(|row| row.files.iter()).collect();
        let are_filed = measured.iter().copied().all(is_filed);
        // With more stored than measured, none is taken for an edit anyway.
        let may_be_edits = stored.len() <= lists.len() && stored.len() * lists.len() <= ALL_PAIRS;
        let is_overload = |old: &&Named| {
            let own = names::parameters(&old[0]);
            let looks_so = |list: &Option<_>| {
                let both = own.as_deref().zip(Option::as_deref(list));
                both.is_some_and(|(old, new)| names::look_like_overloads(old, new))
            };
            let mut own_files = old.iter().flat_map(|row| row.files.iter());
            !lists.contains(&own)
                && !own_files.any(|file| files.contains(file))
                && ((are_filed && part.reach_of_all(old) == Reach::Untouched)
                    || (may_be_edits && lists.iter().all(looks_so)))
        };
        taken.extend(stored.iter().filter(is_overload).map(|old| old.as_ptr()));
    }
    let is_taken = |old: &mut Named| taken.contains(&old.as_ptr());
    pool.before.extract_if(.., is_taken).collect()
}

/// Takes out the names of files that were not compiled, where a compiled file has that function too.
pub(super) fn take_namesakes<'a>(pool: &mut Pool<'a>, part: Part) -> Vec<Named<'a>> {
    let filed = pool.after.iter().copied().filter(|new| is_filed(new));
    let measured: HashSet<_> = filed.map(function).collect();
    let is_elsewhere = |old: &mut Named<'a>| {
        measured.contains(function(old)) && part.reach_of_all(old) == Reach::Untouched
    };
    pool.before.extract_if(.., is_elsewhere).collect()
}
