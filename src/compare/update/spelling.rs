//! The names and parameters of a baseline's entries.
//!
//! A name has its parameters only where the build has an overload, so part of a build calls both
//! `k(float*)` and `k(double*)` just `k`. With their parameters stored, rows that were measured at
//! different times can be named as one build would name them.

use std::collections::HashMap;

use crate::gpu::names;
use crate::model::{Function, Text, distinct, sort_and_merge};

/// Puts the parameters into the names of overloads, and takes them out of the others.
pub fn respell(rows: &mut Vec<Function>) {
    let lists = Vec::from_iter(rows.iter().map(stored_parameters));
    // For each function, one of its lists and whether there is another.
    let mut functions: HashMap<&str, (&Option<Text>, bool)> = HashMap::new();
    for (row, list) in rows.iter().zip(&lists) {
        let function = functions.entry(names::without_parameters(&row.name));
        let (first, is_overloaded) = function.or_insert((list, false));
        *is_overloaded |= *first != list;
    }
    let spell = |(row, list): (&Function, &Option<Text>)| {
        let (list, function) = (list.as_ref()?, names::without_parameters(&row.name));
        Some(match functions[function] {
            (_, true) => (Text::from(format!("{function}{list}")), None),
            (_, false) => (Text::from(function), Some(list.clone())),
        })
    };
    let spellings = Vec::from_iter(rows.iter().zip(&lists).map(spell));
    for (row, spelling) in rows.iter_mut().zip(spellings) {
        if let Some(spelling) = spelling {
            (row.name, row.parameters) = spelling;
        }
    }
    sort_and_merge(rows);
}

/// A row's symbol does not count: it may be that of only one of the kernels that the row stands for.
fn stored_parameters(row: &Function) -> Option<Text> {
    match names::without_parameters(&row.name).len() < row.name.len() {
        true => names::parameters(row),
        false => row.parameters.clone(),
    }
}

/// Leaves parameters only where the name lacks them, and where they tell which kernel an entry is.
pub fn trim(rows: &mut [Function]) {
    for named in rows.chunk_by_mut(|a, b| a.name == b.name) {
        let (first, name) = (&named[0], &named[0].name);
        let has_namesakes = |rows: &[Function]| {
            let unfiled = distinct(rows.iter().filter(|row| row.unit.is_none()));
            (unfiled.iter()).any(|(row, copies)| {
                unfiled.len() > 1 || (*copies > 1 && !row.source_listed && !name.contains('<'))
            })
        };
        if named.iter().any(|row| row.parameters != first.parameters)
            || names::without_parameters(name).len() < name.len()
            || !names::may_have_overloads(first)
            || named.chunk_by(|a, b| a.arch == b.arch).any(has_namesakes)
        {
            named.iter_mut().for_each(|row| row.parameters = None);
        }
    }
}
