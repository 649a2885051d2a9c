//! Joins the device linker's figures to ptxas's.
//!
//! Under `-rdc` ptxas cannot see a kernel's callees. The linker's registers, shared memory and
//! stack include them and win. Only ptxas knows the spills.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::figures::Usage;
use super::problems;
use super::records::{Compiled, Linked};
use crate::model::{Diagnostic, Figures, Function, Link, Text};

type Arch = Option<Text>;

/// The compiled records of one symbol, each with its place among all of them.
type Namesakes<'a> = [(usize, &'a Compiled)];

/// Every kernel: as the linker left it, or else as it was compiled.
pub fn join(
    compiled: Vec<Compiled>,
    linked: Vec<Linked>,
    default_arch: Arch,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Function> {
    if linked.is_empty() {
        return compiled.into_iter().map(|row| row.kernel).collect();
    }
    let mut links: BTreeMap<Text, Vec<Linked>> = BTreeMap::new();
    for row in linked {
        links.entry(row.symbol.clone()).or_default().push(row);
    }
    let mut joined = Joined::default();
    let mut by_symbol: HashMap<&Text, Vec<_>> = HashMap::new();
    for (place, row) in compiled.iter().enumerate() {
        match &row.kernel.symbol {
            _ if row.flags.is_some_and(|flags| !flags.relocatable) => {
                joined.kernels.push(row.kernel.clone())
            }
            Some(symbol) if links.contains_key(symbol) => {
                by_symbol.entry(symbol).or_default().push((place, row))
            }
            _ => joined.add_unlinked(&row.kernel),
        }
    }
    for (symbol, links) in &links {
        let rows = by_symbol.remove(symbol).unwrap_or_default();
        joined.add_symbol(symbol, &rows, links, &default_arch);
    }
    diagnostics.extend(problems::link_without_target(&joined.without_target));
    diagnostics.extend(problems::linked_namesakes(&joined.kept_apart));
    diagnostics.extend(problems::left_out_of_link(&joined.unlinked));
    joined.kernels
}

#[derive(Default)]
struct Joined {
    kernels: Vec<Function>,
    unlinked: Vec<Text>,
    without_target: Vec<Text>,
    kept_apart: Vec<Text>,
}

impl Joined {
    fn add_unlinked(&mut self, kernel: &Function) {
        self.unlinked.extend(kernel.symbol.clone());
        self.kernels.push(kernel.clone());
    }

    fn add_symbol(&mut self, symbol: &Text, rows: &Namesakes, links: &[Linked], default: &Arch) {
        let mut usages = usages_by_arch(rows, links, default).unwrap_or_else(|| {
            self.without_target.push(symbol.clone());
            BTreeMap::new()
        });
        let mut by_arch: BTreeMap<&Arch, Vec<&Function>> = BTreeMap::new();
        for (_, row) in rows {
            by_arch
                .entry(&row.kernel.arch)
                .or_default()
                .push(&row.kernel);
        }
        for (arch, kernels) in by_arch {
            let usages = usages.remove(arch).unwrap_or_default();
            self.add_arch(symbol, arch, &kernels, &usages);
        }
        for (arch, usages) in usages {
            self.add_arch(symbol, &arch, &[], &usages);
        }
    }

    /// Joins the records of one symbol on one architecture. `usages` are all different.
    fn add_arch(&mut self, symbol: &Text, arch: &Arch, kernels: &[&Function], usages: &[Usage]) {
        let frame = |row: &Function| {
            let figures = row.figures;
            (figures.stack, figures.spill_stores, figures.spill_loads)
        };
        match (kernels, usages) {
            (_, []) => kernels.iter().for_each(|row| self.add_unlinked(row)),
            ([_, ..], [usage]) => {
                // Linking never lowers a count, so a higher one is of a namesake elsewhere.
                let fits = |row: &Function| row.figures.registers <= Some(usage.registers);
                let any_fits = kernels.iter().any(|row| fits(row));
                for row in kernels {
                    if fits(row) || !any_fits {
                        self.kernels.push(with_link(row, usage));
                    } else {
                        self.add_unlinked(row);
                    }
                }
            }
            ([first, rest @ ..], _) if rest.iter().all(|row| frame(row) == frame(first)) => {
                let rows = usages.iter().map(|usage| with_link(first, usage));
                self.kernels.extend(rows);
            }
            _ => {
                if !kernels.is_empty() {
                    self.kept_apart.push(symbol.clone());
                }
                self.kernels.extend(kernels.iter().copied().cloned());
                let bare = Function::kernel(Some(symbol.clone()), arch.clone(), Figures::default());
                let rows = usages.iter().map(|usage| with_link(&bare, usage));
                self.kernels.extend(rows);
            }
        }
    }
}

fn with_link(kernel: &Function, usage: &Usage) -> Function {
    let compiled = kernel.figures;
    let figures = Figures {
        registers: Some(usage.registers),
        shared: usage.shared.map(|bytes| own_shared(kernel, bytes)),
        local: usage.local.or(compiled.local),
        barriers: usage.barriers.or(compiled.barriers),
        cumulative_stack: usage.cumulative_stack,
        stack: compiled.stack.or(usage.cumulative_stack),
        ..compiled
    };
    Function {
        figures,
        link: Link::Done,
        unlinked_registers: compiled.registers,
        ..kernel.clone()
    }
}

/// For sm_90 alone the linker counts the system's share of shared memory. ptxas never does.
fn own_shared(kernel: &Function, linked: u32) -> u32 {
    const RESERVED: u32 = 1024;
    let counts_reserved = matches!(kernel.arch.as_deref(), Some("sm_90" | "sm_90a"));
    let own = linked.checked_sub(RESERVED);
    own.filter(|_| counts_reserved).unwrap_or(linked)
}

/// The linker's different figures for each architecture. `None` if that of one is in doubt.
fn usages_by_arch(
    rows: &Namesakes,
    links: &[Linked],
    default: &Arch,
) -> Option<BTreeMap<Arch, Vec<Usage>>> {
    let archs: BTreeSet<&Arch> = rows.iter().map(|(_, row)| &row.kernel.arch).collect();
    let hints = LazyCell::new(|| ArchHints::of(rows));
    let mut seen = HashSet::new();
    let alike = Usage::agree(links.iter().map(|link| &link.usage));
    let mut usages: BTreeMap<Arch, Vec<Usage>> = BTreeMap::new();
    for link in links {
        let found = match (&link.target, archs.first()) {
            (Some(_), Some(None)) if archs.len() == 1 && links.len() == 1 => vec![None],
            (Some(_), _) => vec![link.target.clone()],
            (None, None) => vec![default.clone()],
            (None, Some(&only)) if archs.len() == 1 => vec![only.clone()],
            (None, _) => match hints.arch(link, &usages) {
                Some(arch) => vec![arch],
                None if default.is_some() && archs.contains(default) => vec![default.clone()],
                None if alike && links.len() >= archs.len() => {
                    archs.iter().copied().cloned().collect()
                }
                None => return None,
            },
        };
        for arch in found {
            if seen.insert((arch.clone(), link.usage.figures(None))) {
                usages.entry(arch).or_default().push(link.usage);
            }
        }
    }
    Some(usages)
}

/// What the records of one symbol say about the architecture of a link that does not name it.
struct ArchHints<'a> {
    /// By the size of the parameter bank.
    by_bank: HashMap<Option<u32>, Vec<&'a Arch>>,
    /// The places of each architecture's records, in order.
    places: HashMap<&'a Arch, Vec<usize>>,
}

impl<'a> ArchHints<'a> {
    fn of(rows: &Namesakes<'a>) -> Self {
        let banks = rows
            .iter()
            .map(|&(_, row)| (row.parameters, &row.kernel.arch));
        let places = rows.iter().map(|&(place, row)| (&row.kernel.arch, place));
        Self {
            by_bank: banks.unique().into_group_map(),
            places: places.into_group_map(),
        }
    }

    /// The size of the parameter bank may show it, or else that only one architecture had been
    /// compiled and not yet linked.
    fn arch(&self, link: &Linked, done: &BTreeMap<Arch, Vec<Usage>>) -> Option<Arch> {
        let with = |bank| self.by_bank.get(&bank).into_iter().flatten().copied();
        let bank = link.usage.parameters;
        let waiting = self.places.iter().filter(|(arch, places)| {
            let first = places.get(places.partition_point(|place| *place < link.after.start));
            first.is_some_and(|place| link.after.contains(place)) && !done.contains_key(**arch)
        });
        (bank.and_then(|_| only(with(bank))))
            .or_else(|| only(with(None).chain(with(bank))))
            .or_else(|| only(waiting.map(|(arch, _)| *arch)))
    }
}

fn only<'a>(mut archs: impl Iterator<Item = &'a Arch>) -> Option<Arch> {
    archs.all_equal_value().ok().cloned()
}
