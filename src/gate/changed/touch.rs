//! The sources that a change touches, and why.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use regex::regex;

use super::job::Job;
use super::mentions::Mentions;
use super::side::{Side, Source};
use crate::config::baseline;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::gpu::product::Product;
use crate::model::{Code, Diagnostic, Function, Measurement, Text, Toolchain};
use crate::util::words::counted;

/// With fewer, it is no news that most are touched.
const MANY: usize = 4;
const LINKED: &str = "they are compiled with -rdc, and are linked with one that is touched";

/// What the two trees are judged by.
pub struct Terms<'a> {
    /// The parent's, and the change's.
    pub baselines: [Option<&'a Measurement>; 2],
    pub kept: Option<&'a Measurement>,
    /// The parent's is `None` if it cannot be read.
    pub policies: (Option<&'a Policy>, &'a Policy),
    /// The change may edit the command itself, which both trees get.
    pub edits_command: bool,
}

#[derive(Default)]
pub struct Touched {
    /// Each with its reasons, as clauses.
    sources: BTreeMap<Text, Vec<String>>,
    pub mentions: Mentions,
}

impl Touched {
    pub fn has(&self, name: &str) -> bool {
        self.sources.contains_key(name)
    }

    pub fn len(&self) -> usize {
        self.sources.len()
    }

    pub fn first_reason(&self) -> Option<&String> {
        self.sources.values().flatten().next()
    }

    pub fn add(&mut self, names: impl IntoIterator<Item = Text>, why: &str) {
        for name in names {
            self.sources.entry(name).or_default().push(why.to_owned());
        }
    }

    pub fn add_all(&mut self, sides: &[&Side], why: &str) {
        let all = sides
            .iter()
            .flat_map(|side| &side.sources)
            .filter(|(_, source)| source.counts());
        self.add(all.map(|(name, _)| name.clone()).unique(), why);
    }

    /// Those whose commands or files differ.
    pub fn compare(&mut self, head: &Side, parent: &Side) {
        let is_linked = |job: &Job| Product(&job.compile.all_words()).flags().relocatable;
        let linked = head
            .gpu_sources()
            .filter(|(_, source)| head.links != parent.links && source.gpu_jobs().any(is_linked));
        self.add(
            linked.map(|(name, _)| name.clone()),
            "they are compiled with -rdc, and a link changed",
        );
        let names = BTreeSet::from_iter(head.sources.keys().chain(parent.sources.keys()).cloned());
        for name in names {
            let (new, old) = match [&head.sources, &parent.sources].map(|all| all.get(&name)) {
                sides if !sides.iter().flatten().any(|source| source.counts()) => continue,
                [Some(new), Some(old)] if new.is_gpu() == old.is_gpu() => (new, old),
                [_, Some(old)] if old.is_gpu() && head.root.join(&*name).exists() => {
                    return self.add_all(&[head, parent], &format!("{name} left the build"));
                }
                _ => {
                    self.add([name], "they joined or left the build");
                    continue;
                }
            };
            let files = new
                .read
                .iter()
                .merge_join_by(&old.read, |a, b| a.0.cmp(b.0));
            let edited = files.filter(|pair| {
                pair.as_ref()
                    .both()
                    .is_none_or(|(a, b)| a.1.hash != b.1.hash)
            });
            let mut reasons =
                Vec::from_iter(edited.map(|pair| format!("{} changed", pair.into_left().0)));
            // An output's name only tells a source's compiles apart.
            let outputs = |side: &Side, source: &Source| {
                BTreeSet::from_iter(
                    source
                        .jobs
                        .iter()
                        .map(|job| side.spell(&job.output.to_string_lossy())),
                )
            };
            if new.jobs.len() > 1 && outputs(head, new) != outputs(parent, old) {
                reasons.push("their outputs changed".to_owned());
            }
            let words = |source: &Source| {
                Vec::from_iter(source.jobs.iter().map(|job| job.words.clone()).sorted())
            };
            if words(new) != words(old) {
                let [new, old] = [new, old].map(|source| {
                    source
                        .jobs
                        .iter()
                        .map(|job| self.mentions.used_words(source, job))
                        .sorted()
                        .concat()
                });
                let mut other = new
                    .iter()
                    .filter(|word| !old.contains(word))
                    .chain(old.iter().filter(|word| !new.contains(word)));
                let word = other.next().map(|word| format!(" in `{word}`"));
                reasons.extend(
                    (new != old)
                        .then(|| format!("their commands changed{}", word.unwrap_or_default())),
                );
            }
            reasons.iter().for_each(|why| self.add([name.clone()], why));
        }
    }

    /// Those whose rows or entries differ, or whose figures are on record for another compiler or other flags.
    pub fn compare_terms(
        &mut self,
        head: &mut Side,
        parent: &Side,
        terms: &Terms,
        toolchain: &Toolchain,
    ) {
        let whose = if terms.kept.is_some() {
            "the base commit's own run had"
        } else {
            "the baseline needs an update: it has"
        };
        let stored = Vec::from_iter(terms.baselines.into_iter().flatten());
        let records = terms.kept.map_or_else(|| stored.clone(), |kept| vec![kept]);
        let mut all = None;
        for record in &records {
            if !toolchain
                .compilers()
                .all(|compiler| record.toolchain.has(compiler))
            {
                all = Some(format!("{whose} another compiler than {toolchain}"));
            }
        }
        for (name, source) in &head.sources {
            let known = Vec::from_iter(records.iter().filter_map(|record| record.flags.get(name)));
            let is_unrecorded = terms.kept.is_some() || known.len() < records.len();
            let mut flags = source
                .gpu_jobs()
                .filter(|_| !known.is_empty())
                .map(|job| head.scanner.device_flags(&job.compile));
            if flags.any(|flags| known.iter().any(|known| !known.contains(&*flags))) {
                self.add([name.clone()], &format!("{whose} other flags for them"));
            } else if terms.edits_command && is_unrecorded && source.is_gpu() {
                self.add(
                    [name.clone()],
                    "the change may edit the command that builds them",
                );
            }
        }
        let listed = terms.baselines[1]
            .into_iter()
            .chain(terms.kept)
            .flat_map(Measurement::all_units);
        let is_built = |name: &Text| {
            [&*head, parent]
                .iter()
                .any(|side| side.sources.get(name).is_some_and(Source::is_gpu))
        };
        for name in listed
            .map(|unit| unit.stored_source())
            .filter(|name| !is_built(name))
        {
            all = all.or(head.root.join(&*name).exists().then(|| {
                format!("{name} has figures on record, and the command does not compile it")
            }));
        }
        all = all.or_else(|| self.add_edited_rows(terms.baselines).err());
        let sides = [&*head, parent];
        all = all.or_else(|| {
            self.add_edited_entries(sides[0], terms, &[&stored[..], &records].concat())
                .err()
        });
        if let Some(why) = all {
            self.add_all(&sides, &why);
        }
    }

    /// The error is why all are touched.
    fn add_edited_rows(&mut self, baselines: [Option<&Measurement>; 2]) -> Result<(), String> {
        let (why, none) = ("the change edits the baseline", Measurement::default());
        let sides = baselines.map(|side| side.unwrap_or(&none));
        let [old, new] = sides.map(|side| {
            let counted = rows(side).map(|row| {
                (
                    row,
                    side.accepted
                        .get(&baseline::count_key(&row.name, &row.arch)),
                )
            });
            counted.into_group_map_by(|(row, _)| row.unit.as_ref().map(|unit| unit.stored_source()))
        });
        let edited = old
            .keys()
            .chain(new.keys())
            .unique()
            .filter(|name| old.get(name) != new.get(name));
        let edited: Option<Vec<Text>> = edited.cloned().collect();
        self.add(
            edited
                .filter(|_| sides[0].toolchain == sides[1].toolchain)
                .ok_or(why)?,
            why,
        );
        Ok(())
    }

    fn add_edited_entries(
        &mut self,
        head: &Side,
        terms: &Terms,
        records: &[&Measurement],
    ) -> Result<(), String> {
        let (why, (old, new)) = ("the change edits the policy", terms.policies);
        for glob in old.and_then(|old| new.edited_entries(old)).ok_or(why)? {
            let matched = records
                .iter()
                .flat_map(|record| rows(record))
                .filter(|row| glob.matches_row(row));
            let names: Option<Vec<Text>> = matched
                .map(|row| Some(row.unit.as_ref()?.stored_source()))
                .collect();
            let mut names = names.ok_or(why)?;
            // A kernel may have no row yet.
            let part = regex!(r"^[*?]*(\w+)").captures(glob.text()).ok_or(why)?;
            names.extend(
                head.gpu_sources()
                    .filter(|(_, source)| self.mentions.has_part(source, &part[1]))
                    .map(|(name, _)| name.clone()),
            );
            self.add(
                Some(names)
                    .filter(|names| !names.is_empty())
                    .ok_or(why)?
                    .into_iter()
                    .unique(),
                why,
            );
        }
        Ok(())
    }

    /// Overloads get their names together. Returns whether that brought in any source.
    pub fn add_overloads<'r>(
        &mut self,
        run: &Measurement,
        records: impl Iterator<Item = &'r Measurement>,
    ) -> bool {
        let measured =
            HashSet::<_>::from_iter(rows(run).map(|row| names::without_parameters(&row.name)));
        let is_overload = |row: &&Function| {
            Some(names::without_parameters(&row.name))
                .is_some_and(|bare| *bare != *row.name && measured.contains(bare))
        };
        let sources = records
            .flat_map(rows)
            .filter(is_overload)
            .filter_map(|row| Some(row.unit.as_ref()?.stored_source()));
        let known = self.len();
        self.add(
            sources.filter(|source| run.untouched.contains(source)),
            "they overload a kernel of one that is touched",
        );
        self.len() > known
    }

    /// A device link decides the figures of all that it takes.
    pub fn add_linked(&mut self, side: &Side) {
        let archs = |job: &Job| {
            let words = job.compile.all_words();
            let numbers = Product(&words)
                .flags()
                .relocatable
                .then(|| Product(&words).arch_numbers());
            numbers.map(|numbers| {
                if numbers.is_empty() {
                    vec![None]
                } else {
                    numbers.into_iter().map(Some).collect()
                }
            })
        };
        let all = side.gpu_sources().map(|(name, source)| {
            (
                name,
                Vec::from_iter(source.gpu_jobs().filter_map(archs).flatten()),
            )
        });
        let linked = Vec::from_iter(all.filter(|(_, archs)| !archs.is_empty()));
        loop {
            let (touched, others): (Vec<_>, Vec<_>) =
                linked.iter().partition(|(name, _)| self.has(name));
            let touched = HashSet::<_>::from_iter(touched.iter().flat_map(|(_, archs)| archs));
            // nvcc's own choice may be any.
            let is_shared = |arch: &Option<String>| {
                touched.contains(arch)
                    || touched.contains(&None)
                    || arch.is_none() && !touched.is_empty()
            };
            let more = Vec::from_iter(
                others
                    .iter()
                    .filter(|(_, archs)| archs.iter().any(is_shared))
                    .map(|(name, _)| (*name).clone()),
            );
            if more.is_empty() {
                return;
            }
            self.add(more, LINKED);
        }
    }

    /// Says what brought in other units, or most of them.
    pub fn notices(&self, head: &Side) -> Vec<Diagnostic> {
        let touched = Vec::from_iter(
            head.gpu_sources()
                .filter_map(|(name, _)| self.sources.get(name)),
        );
        let total = head.gpu_sources().count();
        let counts = touched
            .iter()
            .flat_map(|reasons| reasons.iter().unique())
            .counts();
        let top = counts
            .iter()
            .max_by_key(|(why, count)| (**count, **why))
            .filter(|_| touched.len() >= MANY && 2 * touched.len() > total);
        let said = top
            .into_iter()
            .chain(counts.iter().filter(|(why, _)| **why == LINKED))
            .unique();
        said.map(|(why, count)| {
            Code::ManyTouched.says(format!(
                "This touches {count} of {}, because {why}.",
                counted(total, "source")
            ))
        })
        .collect()
    }
}

fn rows(side: &Measurement) -> impl Iterator<Item = &Function> {
    side.kernels.iter().chain(&side.functions)
}
