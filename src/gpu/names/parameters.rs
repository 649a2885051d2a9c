//! A function's parameters, by which part of a build tells a kernel from an overload that it did not see.

use super::assign::with_room;
use super::syntax::{split_list, without_parameters};
use super::{is_library, is_specialisation, signature};
use crate::model::{Function, Text};

/// Such as `(float*, int)`: from the row's name, the baseline or the symbol. `None` where they are
/// not known, and for a symbol that has none, such as Fortran's.
pub fn parameters(row: &Function) -> Option<Text> {
    if is_specialisation(&row.name) {
        return None;
    }
    let function = without_parameters(&row.name);
    let after_function = |whole: &str| {
        let list = whole.strip_prefix(function)?;
        list.starts_with('(').then(|| Text::from(list))
    };
    let known = after_function(&row.name).or_else(|| row.parameters.clone());
    known.or_else(|| {
        let symbol = row.symbol.as_deref()?;
        after_function(&with_room(symbol, || signature(&row.name, Some(symbol))))
    })
}

/// Whether another file may well have an overload. A lambda belongs to one function, and a
/// library's kernel is the same everywhere.
pub fn may_have_overloads(row: &Function) -> bool {
    !row.name.contains('#') && !is_library(&row.name, None)
}

/// Whether two lists differ as overloads usually do, and edits seldom: in the type that a pointer points to.
pub fn look_like_overloads(a: &str, b: &str) -> bool {
    fn items(list: &str) -> Vec<Vec<&str>> {
        let is_type = |word: &&str| !matches!(*word, "" | "const" | "volatile" | "restrict");
        let pointers = split_list(list.trim_matches(['(', ')'])).into_iter();
        pointers
            .map(|item| item.rsplit_once('*').map_or("", |(target, _)| target))
            .map(|target| target.split([' ', '*']).filter(is_type).collect())
            .collect()
    }
    let (a, b) = (items(a), items(b));
    a.len() == b.len() && (a.iter().zip(&b)).any(|(a, b)| !a.is_empty() && !b.is_empty() && a != b)
}
