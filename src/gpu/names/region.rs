//! Kernels that a compiler outlines from a routine: OpenACC and OpenMP regions.
//!
//! Their symbols hold lines and counters that move with every edit, so they are named by their
//! order in the routine: `solve::{region#2}`.

use std::sync::LazyLock;

use regex::{Regex, regex};

use super::{Detail, pattern, routine_name};

pub const MARK: &str = "::{region";

/// One pattern per scheme; the first that matches wins.
const SCHEMES: [(Option<&str>, &str); 8] = [
    // Cray's C compiler
    (
        Some("cray"),
        r"^__omp_offloading_(?<file>[0-9a-f]+_[0-9a-f]+)_(?<routine>.+)_l(?<line>\d+)(?:_(?<counter>\d+))?_cce\$.*$",
    ),
    (
        Some("clang"),
        r"^__omp_offloading_(?<file>[0-9a-f]+_[0-9a-f]+)_(?<routine>.+)_l(?<line>\d+)(?:_(?<counter>\d+))?(?<part>[._$]+(?:debug__|omp_outlined|omp_par).*)?$",
    ),
    (
        Some("xl"),
        r"^__xl_(?<routine>.+)_l(?<line>\d+)_OL_(?<counter>\d+)(?<part>(?:_OL_\d+)+)?$",
    ),
    (
        Some("nvhpc"),
        r"^nvkernel_(?<routine>.+?)_F\d+L(?<line>\d+)_(?<counter>\d+)_?(?<part>(?:_?F\d+L\d+_\d+_?)+|_*red)?$",
    ),
    (
        Some("gcc"),
        r"^(?<routine>.+?)[$.]_omp_fn[$.](?<counter>\d+)(?:\$lto_priv(?:\$\d+)?)?(?<part>\$impl)?$",
    ),
    (
        Some("cray"),
        r"^(?<routine>[^$]+?)_?(?:\$(?<module>[^$]+?)_?)?\$ck_L(?<line>\d+)_(?<counter>\d+)(?:_cce\$.*)?$",
    ),
    // Julia
    (None, r"^(?:julia|ptxcall)_(?<routine>.+)_(?<counter>\d+)$"),
    // OpenACC
    (
        Some("nvhpc"),
        r"^(?<routine>.+)_(?<line>\d+)_gpu(?<part>_+red)?$",
    ),
];

static PATTERNS: LazyLock<[Regex; SCHEMES.len()]> =
    LazyLock::new(|| SCHEMES.map(|(_, text)| pattern(text)));

#[derive(Debug)]
pub struct Region<'a> {
    pub producer: Option<&'static str>,
    /// Tells the files of one build apart, but changes from checkout to checkout.
    pub file: &'a str,
    pub module: Option<&'a str>,
    /// The symbol of the routine around the region.
    pub routine: &'a str,
    pub line: Option<u32>,
    pub counter: Option<u32>,
    /// Marks a helper that was split off the region.
    part: Option<&'a str>,
}

pub fn parse(symbol: &str) -> Option<Region<'_>> {
    // Every region's symbol holds one of these, so most other symbols skip the slower patterns.
    if !regex!(r"_gpu|_omp_|__xl_|nvkernel_|\$ck_L|julia_|ptxcall_").is_match(symbol) {
        return None;
    }
    let (found, producer) = PATTERNS
        .iter()
        .zip(SCHEMES)
        .find_map(|(pattern, (producer, _))| Some((pattern.captures(symbol)?, producer)))?;
    let text = |group: &str| found.name(group).map(|text| text.as_str());
    let number = |group: &str| text(group).and_then(|digits| digits.parse().ok());
    Some(Region {
        producer,
        file: text("file").unwrap_or_default(),
        module: text("module"),
        routine: text("routine")?,
        line: number("line"),
        counter: number("counter"),
        part: text("part"),
    })
}

impl Region<'_> {
    /// `ordinal` is the region's place in its routine, counted from 1.
    pub(super) fn name(&self, detail: Detail, ordinal: Option<usize>) -> String {
        let module = self
            .module
            .map(|module| format!("{module}::"))
            .unwrap_or_default();
        let ordinal = ordinal
            .map(|ordinal| format!("#{ordinal}"))
            .unwrap_or_default();
        let part = match self.part {
            None => "",
            Some(part) if part.ends_with("red") => "::{reduction}",
            Some(_) => "::{body}",
        };
        format!(
            "{module}{}{MARK}{ordinal}}}{part}",
            routine_name(self.routine, detail)
        )
    }
}

/// Whether it is spelled like an OpenACC region, as a programmer may also name a kernel.
pub fn may_be_plain(symbol: &str) -> bool {
    symbol.ends_with("_gpu") && parse(symbol).is_some()
}
