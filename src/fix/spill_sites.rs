//! The project's lines on which a finding's function spills, or uses a local array.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::{JudgedRun, trials};
use crate::model::{Effect, Finding, Function, Measurement, Rule, Spill, SpillSite, Text};
use crate::replay::{self, Runner, Tweak};
use crate::util::files::{from_root, real};
use crate::util::git::Git;

/// A finding's place in the report, and where its function spills.
type Spills = (usize, Arc<[Spill]>);

const INDEXED: &str = "An array stays in registers only if every index is a constant. Unroll its loops in full, or choose between its elements with conditions.";
const ADDRESSED: &str =
    "Most likely a variable's address is taken, as for a function that is not inlined.";
const LONGEST_EXCERPT: usize = 120;

pub fn is_lacking(finding: &Finding) -> bool {
    let spilled = finding.after.and_then(|after| after.figures.spill_bytes());
    finding.spill_sites.is_empty()
        && !finding.evidence.is_unfounded
        && match finding.rule {
            Rule::Spills => spilled > Some(0),
            Rule::LocalArray | Rule::Stack => {
                spilled == Some(0)
                    && finding.is_open()
                    && finding.evidence.effect != Effect::ToolkitStack
            }
            _ => false,
        }
}

/// The findings that lack their sites, each with its row.
fn lacking<'a>(
    findings: &[Finding],
    measurement: &'a Measurement,
) -> Vec<(usize, Option<&'a Function>)> {
    let row_of = |finding: &Finding| {
        let figures = finding.after?.figures;
        measurement
            .rows_named(&finding.name, &finding.arch)
            .find(|row| row.figures.spill_bytes().is_some() && row.figures.agrees_with(&figures))
    };
    let lacking = (0..findings.len()).filter(|&at| is_lacking(&findings[at]));
    lacking.map(|at| (at, row_of(&findings[at]))).collect()
}

/// From the line tables that the build's own binaries have.
pub fn add_measured(root: &Path, findings: &mut [Finding], measurement: &Measurement) {
    let rows = lacking(findings, measurement).into_iter();
    let found = rows.filter_map(|(at, row)| Some((at, row?.spills.clone()?)));
    add(root, findings, found.collect());
}

/// From a compile with a line table.
pub fn add_replayed(run: JudgedRun, runner: &Runner, findings: &mut [Finding]) {
    let found = replay::parallel_map(&lacking(findings, run.measurement), |&(at, row)| {
        let finding = &findings[at];
        let unit = trials::holder(finding, row, &run.located.sites[at], runner).ok()?;
        runner.units[unit].compile.family.line_table_flag()?;
        let control = runner.compile(unit, &Tweak::Nothing).ok()?;
        let key = replay::key(&finding.name, finding.symbol.as_deref(), &finding.arch);
        let bytes = finding.after?.figures.spills();
        let same = control
            .named(&key)
            .find(|row| row.figures.spills() == bytes)?;
        Some((at, same.spills.clone()?))
    });
    add(run.root, findings, found.into_iter().flatten().collect());
}

fn add(root: &Path, findings: &mut [Finding], spills: Vec<Spills>) {
    let spelled = spills
        .iter()
        .flat_map(|(_, spills)| spills.iter().flat_map(|spill| &spill.lines));
    let files = project_files(root, spelled.map(|(path, _)| path).collect());
    let mut texts: HashMap<String, Vec<String>> = HashMap::new();
    for (at, spills) in &spills {
        let finding = &mut findings[*at];
        let own = finding
            .location
            .as_ref()
            .and_then(|location| Some((&*location.path, location.line?)));
        let mut sites = sites(spills, &files, own);
        for site in &mut sites {
            let lines = texts
                .entry(site.path.clone())
                .or_insert_with_key(|path| excerpts(&root.join(path)));
            site.excerpt = lines
                .get(site.line as usize - 1)
                .cloned()
                .unwrap_or_default();
        }
        if let Some(first) = sites.first().filter(|_| finding.rule != Rule::Spills) {
            finding.advice = Some(if first.indexed { INDEXED } else { ADDRESSED }.to_owned());
        }
        finding.spill_sites = sites;
    }
}

/// Each spill goes to the innermost line that is the project's, or else to the function's `own`.
fn sites(
    spills: &[Spill],
    files: &HashMap<&Text, String>,
    own: Option<(&str, u32)>,
) -> Vec<SpillSite> {
    let mut sites = BTreeMap::new();
    for spill in spills {
        let mut lines = spill.lines.iter().filter(|(_, line)| *line > 0);
        let innermost = lines.find_map(|(path, line)| Some((&**files.get(path)?, *line)));
        let Some((path, line)) = innermost.or(own) else {
            continue;
        };
        let loop_depth = spill.loop_depth;
        let site = sites.entry((path, line, loop_depth)).or_insert(SpillSite {
            path: path.to_owned(),
            line,
            loop_depth,
            stores: 0,
            loads: 0,
            indexed: false,
            excerpt: String::new(),
        });
        site.indexed |= spill.indexed;
        site.stores = site.stores.saturating_add(spill.stores);
        site.loads = site.loads.saturating_add(spill.loads);
    }
    let mut sites = Vec::from_iter(sites.into_values());
    sites.sort_by_key(|site| {
        Reverse((
            site.indexed,
            site.loop_depth,
            site.stores.saturating_add(site.loads),
        ))
    });
    sites
}

/// Those of these files that are the project's, each with its path from the root. What git ignores,
/// such as a toolkit or a fetched library, is not.
fn project_files<'a>(root: &Path, spelled: BTreeSet<&'a Text>) -> HashMap<&'a Text, String> {
    let root = real(root);
    let inside = |path: &Path| {
        // It may have been built in another folder.
        let tail = |skipped| root.join(PathBuf::from_iter(path.iter().skip(skipped)));
        let mut tails = (1..path.iter().count()).map(tail);
        let file = Some(root.join(path)).filter(|file| file.exists());
        from_root(
            &root,
            &real(&file.or_else(|| tails.find(|tail| tail.is_file()))?),
        )
    };
    let mut files: HashMap<&Text, String> = spelled
        .into_iter()
        .filter_map(|path| Some((path, inside(Path::new(&**path))?)))
        .collect();
    let ignored: HashSet<String> = Git::at(&root).ignored(files.values());
    files.retain(|_, path| !ignored.contains(path));
    files
}

fn excerpts(path: &Path) -> Vec<String> {
    let text = std::fs::read(path).unwrap_or_default();
    let excerpt = |line: &str| format!("{:.LONGEST_EXCERPT$}", line.split_whitespace().join(" "));
    String::from_utf8_lossy(&text)
        .lines()
        .map(excerpt)
        .collect()
}
