//! The text that gives a kernel another limit, and its place in the definition.

use std::ops::Range;

use itertools::Itertools;
use regex::regex;

use crate::model::{FixKind, SourceEdit};
use crate::source::{LimitKind, Site};

const KNOWS_MAXNREG: &str =
    "defined(__NVCC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204";
/// ptxas refuses the pragma before CUDA 13, and in code that is compiled function by function.
const KNOWS_SMEM_SPILLING: &str = "defined(__NVCC__) && __CUDACC_VER_MAJOR__ >= 13 && !defined(__CUDACC_RDC__) && !defined(__CUDACC_DEBUG__)";
const KNOWS_WAVES: &str = "defined(__AMDGCN__)";
const SMEM_SPILLING: &str = r#"asm volatile(".pragma \"enable_smem_spilling\";");"#;

/// The value that an attribute is to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    All(u32),
    /// For the instantiations that meet each condition. The others keep theirs.
    Each(Vec<(String, u32)>),
}

/// An attribute with these arguments, in the language of its site.
pub fn spell(kind: FixKind, arguments: &str, site: Option<&Site>) -> String {
    let is_fortran = site.is_some_and(|site| site.definition.fortran);
    match kind {
        FixKind::WavesPerEu => format!("__attribute__((amdgpu_waves_per_eu({arguments})))"),
        FixKind::LaunchBounds if is_fortran => format!("launch_bounds({arguments})"),
        FixKind::LaunchBounds | FixKind::WorkgroupLimit => {
            format!("__launch_bounds__({arguments})")
        }
        _ => format!("__maxnreg__({arguments})"),
    }
}

/// One kind of limit on one definition.
#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub site: &'a Site,
    pub kind: FixKind,
    /// For launch bounds where it has none: its largest block.
    pub threads: Option<u32>,
}

impl<'a> Attribute<'a> {
    fn arguments(self) -> Option<&'a [(String, Range<usize>)]> {
        let kind = match self.kind {
            FixKind::Maxnreg => LimitKind::Maxnreg,
            FixKind::LaunchBounds | FixKind::WorkgroupLimit => LimitKind::LaunchBounds,
            FixKind::WavesPerEu => LimitKind::WavesPerEu,
            _ => return None,
        };
        Some(&self.site.limit(kind)?.arguments)
    }

    /// The argument that an edit replaces, where one is written.
    pub fn written(self) -> Option<&'a (String, Range<usize>)> {
        self.arguments()?
            .get(usize::from(self.kind == FixKind::LaunchBounds))
    }

    /// That argument on one line, if it is no literal. It is then the project's own tuning.
    pub fn expression(self) -> Option<String> {
        let (written, _) = self.written()?;
        written.parse::<u32>().is_err().then(|| one_line(written))
    }

    /// Whether the instantiations that meet no condition stay as they are. A new `__maxnreg__` affects them all: no
    /// value means "no limit", and even 255 changes how ptxas allocates registers.
    pub fn spares_others(self) -> bool {
        self.kind.tightens_upwards() || self.written().is_some()
    }

    fn argument(self, setting: &Setting, gap: &str) -> String {
        let unset = match self.kind {
            FixKind::LaunchBounds | FixKind::WavesPerEu => "0",
            FixKind::WorkgroupLimit => "1024",
            _ => "255",
        };
        match setting {
            Setting::All(value) => value.to_string(),
            Setting::Each(clauses) => {
                let clauses = clauses
                    .iter()
                    .map(|(condition, value)| format!("{condition} ? {value} :{gap}"));
                String::from_iter(clauses) + self.written().map_or(unset, |(written, _)| written)
            }
        }
    }

    /// On one line. `None` for launch bounds whose first argument is not written here.
    pub fn text(self, setting: &Setting) -> Option<String> {
        let argument = self.argument(setting, " ");
        let arguments = match self.kind {
            FixKind::SmemSpilling => return Some(SMEM_SPILLING.to_owned()),
            FixKind::LaunchBounds => match self.threads {
                Some(threads) => format!("{threads}, {argument}"),
                None => format!("{}, {argument}", self.arguments()?.first()?.0),
            },
            _ => {
                let others = self.arguments().unwrap_or_default().iter().skip(1);
                others.fold(argument, |all, (next, _)| format!("{all}, {next}"))
            }
        };
        Some(one_line(&spell(self.kind, &arguments, Some(self.site))))
    }

    /// The edit of `text`, the site's file, or why there is none. `is_guarded` hides a new attribute
    /// from the compilers that lack it.
    pub fn edit(
        self,
        text: &[u8],
        setting: &Setting,
        is_guarded: bool,
    ) -> Result<SourceEdit, &'static str> {
        if self.site.definition.fortran {
            return Err("Fortran has to be edited by hand");
        }
        let (bytes, new) = self.replacement(text, setting, is_guarded).ok_or("its limit is not written exactly once in its definition, so it has to be edited by hand")?;
        super::replace(&self.site.path, text, bytes, &new)
            .ok_or("its line is not UTF-8, so it has to be edited by hand")
    }

    fn replacement(
        self,
        text: &[u8],
        setting: &Setting,
        is_guarded: bool,
    ) -> Option<(Range<usize>, String)> {
        let definition = &self.site.definition;
        let argument = match setting {
            Setting::Each(clauses) if clauses.len() > 1 => self.argument(setting, "\n    "),
            _ => self.argument(setting, " "),
        };
        Some(match (self.kind, self.written()) {
            (FixKind::Maxrregcount, _) => return None,
            (FixKind::SmemSpilling, _) => {
                let at = definition.body_start;
                on_own_lines(text, at, KNOWS_SMEM_SPILLING, &format!("  {SMEM_SPILLING}"))?
            }
            (_, Some((_, bytes))) => (bytes.clone(), argument),
            (FixKind::LaunchBounds, None) if self.threads.is_some() => (
                definition.name_start..definition.name_start,
                self.text(setting)? + " ",
            ),
            (FixKind::LaunchBounds, None) => {
                let (_, threads) = self.arguments()?.first()?;
                (threads.end..threads.end, format!(", {argument}"))
            }
            (kind, None) => {
                // AMD's attribute goes with launch bounds, and no other two go together.
                let is_waves = kind == FixKind::WavesPerEu;
                let mut limits = definition.limits.iter();
                if limits.any(|limit| (limit.kind == LimitKind::WavesPerEu) == is_waves) {
                    return None;
                }
                let (at, new) = (definition.name_start, spell(kind, &argument, None));
                let guard = if is_waves { KNOWS_WAVES } else { KNOWS_MAXNREG };
                match is_guarded {
                    true => on_own_lines(text, at, guard, &new)?,
                    false => (at..at, new + " "),
                }
            }
        })
    }
}

/// The edit that takes out a limit which is one plain number, and what it takes out.
pub fn removal(site: &Site, text: &[u8]) -> Option<(SourceEdit, String)> {
    let limit = site
        .limit(LimitKind::Maxnreg)
        .or(site.limit(LimitKind::LaunchBounds))?;
    let (count, last) = limit
        .arguments
        .last()
        .filter(|(count, _)| count.parse::<u32>().is_ok())?;
    let (bytes, words) = match (limit.kind, &limit.arguments[..]) {
        (LimitKind::LaunchBounds, [(_, threads), _]) => (
            threads.end..last.end,
            format!("the minimum of {count} blocks"),
        ),
        (LimitKind::Maxnreg, _) => {
            let written = regex::bytes::regex!(
                r"(?-u)\r?\n#if[^\n]*\n\s*__maxnreg__\s*\([^)]*\)\s*\n#endif|__maxnreg__\s*\([^)]*\) ?"
            );
            (
                written
                    .find_iter(text)
                    .find(|found| found.range().contains(&last.start))?
                    .range(),
                format!("__maxnreg__({count})"),
            )
        }
        _ => return None,
    };
    Some((super::replace(&site.path, text, bytes, "")?, words))
}

/// Puts `code` under an `#if` at a byte of the text, and breaks that line where it has to.
fn on_own_lines(
    text: &[u8],
    at: usize,
    condition: &str,
    code: &str,
) -> Option<(Range<usize>, String)> {
    let is_blank = |byte: &&u8| matches!(byte, b' ' | b'\t');
    let start = at - text.get(..at)?.iter().rev().take_while(is_blank).count();
    let end = at + text[at..].iter().take_while(is_blank).count();
    let block = format!("#if {condition}\n{code}\n#endif");
    Some(match (text[..start].last(), text.get(end)) {
        (None | Some(b'\n'), _) => (start..start, block + "\n"),
        (_, None | Some(b'\r' | b'\n')) => (start..end, format!("\n{block}")),
        _ => (start..end, format!("\n{block}\n")),
    })
}

fn one_line(text: &str) -> String {
    let uncommented = regex!(r"//.*|/\*(?s:.*?)\*/").replace_all(text, " ");
    uncommented.split_whitespace().join(" ")
}
