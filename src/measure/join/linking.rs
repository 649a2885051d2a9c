//! Relocatable kernels, whose figures are final only after a device link.
//!
//! The build's own link is the row where there is one. Otherwise the cubins are linked in scratch:
//! all together, or if those do not fit in one program, each with just what it needs.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};

use super::file::Located;
use super::shared_cubin::{Row, SharedCubin};
use super::{Context, problems};
use crate::model::{Diagnostic, Figures, Function, Link, Text};
use crate::read::binary::{Container, Cubin, Stage};

/// Device-links relocatable cubins of one architecture.
pub type Linker<'a> = &'a dyn Fn(&str, &[Located]) -> Result<Cubin>;

/// Marks a device link as the project's if it holds the project's kernels, even where no log mentions it.
pub fn adopt_links(cubins: &mut [SharedCubin]) {
    let own = cubins
        .iter()
        .filter(|shared| shared.is_own && shared.is_relocatable());
    let own: HashSet<_> = own
        .flat_map(SharedCubin::kernels)
        .map(|(_, kernel)| &kernel.symbol)
        .collect();
    for shared in cubins.iter_mut().filter(|shared| shared.may_be_link()) {
        shared.is_own |= shared
            .kernels()
            .any(|(_, kernel)| own.contains(&kernel.symbol));
    }
}

/// Whether a link is from before this relocatable cubin was compiled.
pub fn is_behind(link: &SharedCubin, source: &SharedCubin) -> bool {
    let is_older = link.written(|_| true) < Some(source.origin().modified);
    // Copying a folder also changes its files' times.
    let differs = || {
        let sizes: HashMap<&Text, u64> = link
            .cubin
            .code
            .iter()
            .map(|(name, size)| (name, *size))
            .collect();
        let mut code = source.cubin.code.iter();
        code.any(|(name, size)| sizes.get(name).is_some_and(|linked| linked != size))
    };
    // A program keeps the relocatable cubins that it was linked from.
    is_older
        && !link.files.iter().any(|file| source.is_in(file))
        && !link.is_fresh()
        && (source.origin().fresh || differs())
}

pub struct Links<'a> {
    relocatable: Vec<&'a SharedCubin<'a>>,
    links: Vec<&'a SharedCubin<'a>>,
    /// The kernels of both, by symbol.
    rows: HashMap<&'a Option<Text>, Vec<Row<'a>>>,
}

impl<'a> Links<'a> {
    pub fn among(cubins: &'a [SharedCubin<'a>]) -> Self {
        let relocatable = Vec::from_iter(cubins.iter().filter(|shared| shared.is_relocatable()));
        let links = Vec::from_iter(
            cubins
                .iter()
                .filter(|shared| shared.may_be_link() && !relocatable.is_empty()),
        );
        let mut rows: HashMap<_, Vec<_>> = HashMap::new();
        for row in relocatable
            .iter()
            .chain(&links)
            .flat_map(|shared| shared.rows())
        {
            rows.entry(&row.kernel.symbol).or_default().push(row);
        }
        Self {
            relocatable,
            links,
            rows,
        }
    }

    fn namesakes(&self, row: Row<'a>) -> impl Iterator<Item = Row<'a>> {
        self.rows
            .get(&row.kernel.symbol)
            .into_iter()
            .flatten()
            .copied()
    }

    /// The relocatable kernels that this one was linked from. A `-dlto` link compiles it anew.
    pub fn sources(&self, row: Row<'a>) -> Vec<Row<'a>> {
        let is_source =
            |source: &Row| row.shared.cubin.stage != Stage::Whole && became(*source, row);
        self.namesakes(row).filter(is_source).collect()
    }

    pub fn has_linked(&self, row: Row<'a>) -> bool {
        self.namesakes(row).any(|linked| became(row, linked))
    }

    /// Links the kernels that the build did not, and reports those that stay lower bounds.
    pub fn finish(
        &self,
        mut kernels: Vec<(Row<'a>, Function)>,
        context: &Context,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Vec<(Row<'a>, Function)> {
        let linker = context.link;
        let mut by_arch: BTreeMap<&Text, Vec<&mut (Row, Function)>> = BTreeMap::new();
        for pending in kernels
            .iter_mut()
            .filter(|(_, kernel)| kernel.is_unlinked())
        {
            by_arch
                .entry(&pending.0.shared.cubin.arch)
                .or_default()
                .push(pending);
        }
        let mut failed = Vec::new();
        for (arch, mut pending) in by_arch {
            let all = Vec::from_iter(
                self.relocatable
                    .iter()
                    .copied()
                    .filter(|shared| shared.serves(arch)),
            );
            let together = link(arch, &all, linker);
            for rows in pending.chunk_by_mut(|a, b| std::ptr::eq(a.0.shared, b.0.shared)) {
                let shared = rows[0].0.shared;
                let needed = together
                    .is_err()
                    .then(|| with_needs(shared, &all))
                    .filter(|needed| needed.len() < all.len());
                let has_rivals = |symbol: &&Text| {
                    all.iter()
                        .filter(|shared| shared.cubin.exports.contains(symbol))
                        .count()
                        > 1
                };
                let alone = needed.map(|needed| {
                    match needed
                        .iter()
                        .flat_map(|shared| &shared.cubin.needs)
                        .find(has_rivals)
                    {
                        Some(symbol) if context.is_apart => bail!("several files define {symbol}"),
                        _ => link(arch, &needed, linker),
                    }
                });
                match alone.as_ref().unwrap_or(&together) {
                    Ok(linked) => take_figures(rows.iter_mut().map(|(_, kernel)| kernel), linked),
                    Err(_) if is_in_linked_program(shared) => {}
                    Err(error) => failed.push((shared.label(), format!("{error:#}"))),
                }
            }
        }
        diagnostics.extend(problems::unlinked(&failed));
        if context.partial {
            diagnostics.extend(problems::without_callers(
                self.without_callers().map(SharedCubin::label),
            ));
        }
        kernels
    }

    /// The cubins that offer device functions to others, none of which is here.
    fn without_callers(&self) -> impl Iterator<Item = &'a SharedCubin<'a>> {
        let needed = self
            .relocatable
            .iter()
            .flat_map(|shared| &shared.cubin.needs);
        let linked = self
            .links
            .iter()
            .flat_map(|shared| &shared.cubin.code)
            .map(|(name, _)| name);
        let used: HashSet<&Text> = needed.chain(linked).collect();
        self.relocatable.iter().copied().filter(move |shared| {
            let Cubin {
                kernels,
                code,
                exports,
                shares,
                ..
            } = shared.cubin;
            let is_kernel = |name: &Text| {
                kernels
                    .iter()
                    .any(|kernel| kernel.symbol.as_ref() == Some(name))
            };
            let is_offered = |name: &&Text| {
                (exports.contains(name) || (kernels.is_empty() && shares.contains(name)))
                    && !is_kernel(name)
            };
            let mut functions = code
                .iter()
                .map(|(name, _)| name)
                .filter(is_offered)
                .peekable();
            functions.peek().is_some()
                && !is_in_linked_program(shared)
                && !functions.any(|name| used.contains(name))
        })
    }
}

/// The device linker had it at hand, so a kernel that it left out is one that nothing launches.
fn is_in_linked_program(shared: &SharedCubin) -> bool {
    shared.files.iter().any(|file| {
        let mut cubins = file.cubins();
        matches!(file.contents.kind, Container::Program | Container::Wheel)
            && cubins.any(|cubin| cubin.stage != Stage::Relocatable)
    })
}

/// Whether `linked` is what a device link made of `source`.
fn became(source: Row, linked: Row) -> bool {
    if !source.shared.is_relocatable()
        || !linked.shared.may_be_link()
        || !source.shared.serves(&linked.shared.cubin.arch)
    {
        return false;
    }
    let (before, after) = (&source.kernel.figures, &linked.kernel.figures);
    // Of a template's copies the linker keeps one, whatever the others' figures.
    let is_beside = linked
        .shared
        .files
        .iter()
        .any(|file| source.shared.is_in(file));
    let is_alike = source.shared.origin().contents.has_lto
        || (before.stack == after.stack && before.registers <= after.registers);
    is_beside || (is_alike && !is_behind(linked.shared, source.shared))
}

fn link(arch: &str, cubins: &[&SharedCubin], linker: Linker) -> Result<Cubin> {
    linker(
        arch,
        &Vec::from_iter(
            cubins
                .iter()
                .map(|shared| (shared.cubin.hash, shared.origin())),
        ),
    )
}

/// A cubin and those that define what it needs. Of several, the one from the nearest file is taken.
fn with_needs<'a>(
    first: &'a SharedCubin<'a>,
    all: &[&'a SharedCubin<'a>],
) -> Vec<&'a SharedCubin<'a>> {
    let defines = |shared: &SharedCubin, symbol: &Text| {
        shared.cubin.exports.contains(symbol) || shared.cubin.shares.contains(symbol)
    };
    let nearness = |shared: &&&SharedCubin| {
        let common = shared
            .label()
            .bytes()
            .zip(first.label().bytes())
            .take_while(|(a, b)| a == b);
        (
            first.files.iter().any(|file| shared.is_in(file)),
            common.count(),
            shared.origin().modified,
        )
    };
    let (mut taken, mut done) = (vec![first], 0);
    while let Some(&shared) = taken.get(done) {
        for symbol in &shared.cubin.needs {
            if !taken.iter().any(|shared| defines(shared, symbol)) {
                taken.extend(
                    all.iter()
                        .filter(|shared| defines(shared, symbol))
                        .max_by_key(nearness),
                );
            }
        }
        done += 1;
    }
    taken
}

fn take_figures<'a>(kernels: impl Iterator<Item = &'a mut Function>, link: &Cubin) {
    let linked: HashMap<_, _> = link
        .kernels
        .iter()
        .map(|row| (&row.symbol, row.figures))
        .collect();
    for kernel in kernels {
        if let Some((figures, own)) = linked.get(&kernel.symbol).zip(kernel.figures.registers) {
            let Figures {
                spill_stores,
                spill_loads,
                ..
            } = kernel.figures;
            kernel.figures = Figures {
                spill_stores,
                spill_loads,
                ..*figures
            };
            kernel.link = Link::Scratch(own);
        }
    }
}
