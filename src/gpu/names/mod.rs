//! From a compiler's symbol to a name that stays the same from build to build.

mod assign;
mod corrections;
mod cxx;
mod fortran;
mod library;
mod parameters;
mod region;
mod specialisation;
mod syntax;
#[cfg(test)]
mod tests;
mod user_code;

use std::borrow::Cow;

pub use assign::assign;
use corrections::corrected;
pub use library::{does_nothing, is_library, is_openmp_runtime, uses_library};
pub use parameters::{look_like_overloads, may_have_overloads, parameters};
pub use specialisation::{Specialisation, is_specialisation, item};
pub use syntax::{
    is_mangled, series, split_arguments, template, unnumbered, unqualified, without_any_parameters,
    without_parameters,
};
pub use user_code::{UserCode, headline};

/// How much of a C++ function's signature a name holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Name,
    Signature,
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a valid pattern")
}

/// The name of anything but a region.
fn routine_name(symbol: &str, detail: Detail) -> String {
    if is_specialisation(symbol) {
        return symbol.to_owned();
    }
    fortran::name(symbol).unwrap_or_else(|| cxx::name(symbol, detail))
}

/// The symbol's full signature, without a return type and without anything unstable.
/// A region's number is left out, since it depends on the other regions of its routine.
pub fn stable(symbol: &str) -> String {
    let name = match region::parse(symbol) {
        Some(region) => region.name(Detail::Signature, None),
        None => routine_name(symbol, Detail::Signature),
    };
    corrected(&name).into_owned()
}

/// What a stored name would be today, but for a region's number. The first release had no
/// corrections, and stored some regions under their symbols.
pub fn respelled(name: &str) -> Cow<'_, str> {
    match region::parse(name).filter(|_| !region::may_be_plain(name)) {
        Some(region) => {
            let name = assign::with_room(name, || region.name(Detail::Name, None));
            corrected(&name).into_owned().into()
        }
        None => corrected(name),
    }
}

/// A symbol's name where it is neither corrected nor taken for a region.
pub fn uncorrected(symbol: &str) -> String {
    assign::with_room(symbol, || routine_name(symbol, Detail::Name))
}

/// A name without its function's parameters, and without its number if it is a region's.
pub fn family(name: &str) -> String {
    match name.rsplit_once(region::MARK) {
        Some((routine, rest)) => {
            let rest = rest.trim_start_matches(|c: char| c == '#' || c.is_ascii_digit());
            [without_parameters(routine), region::MARK, rest].concat()
        }
        None => without_parameters(name).to_owned(),
    }
}

/// The compiler that a symbol's spelling gives away, as a toolchain names it.
fn producer(symbol: &str) -> Option<&'static str> {
    match region::parse(symbol) {
        Some(region) if region.producer == Some("clang") && region.routine.starts_with("_Q") => {
            Some("flang")
        }
        Some(region) => region.producer,
        None => fortran::producer(symbol),
    }
}

/// A region's routine, and its place among the regions there, counted from 1.
pub fn region_of(name: &str) -> Option<(&str, usize)> {
    let (routine, rest) = name.rsplit_once(region::MARK)?;
    let (number, _) = rest.strip_prefix('#')?.split_once('}')?;
    Some((routine, number.parse().ok()?))
}

/// The number by which gfortran tells a contained procedure from its namesakes, for a region in one.
pub fn contained_number(symbol: &str) -> Option<u32> {
    region::parse(symbol)?
        .routine
        .rsplit_once('$')?
        .1
        .parse()
        .ok()
}

/// What a name and its symbol tell about the source.
#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    /// The function's own identifier; for a region, that of the routine around it.
    /// NVHPC's Fortran spelling, `module_name_`, cannot be split and stays whole.
    pub routine: String,
    /// The named namespaces, classes or module around it, outermost first.
    pub scope: Vec<String>,
    /// An OpenACC or OpenMP region, and not a function of its own.
    pub region: bool,
    /// The region's line, where its symbol has one.
    pub line: Option<u32>,
    /// Certainly Fortran.
    pub fortran: bool,
}

pub fn origin(name: &str, symbol: Option<&str>) -> Origin {
    let path = template(name);
    let mut scope: Vec<String> = path
        .split("::")
        .filter(|part| !part.starts_with(['(', '{']))
        .map(str::to_owned)
        .collect();
    Origin {
        routine: scope.pop().unwrap_or_default(),
        scope,
        region: name.contains(region::MARK),
        line: symbol
            .filter(|symbol| *symbol != name)
            .and_then(region::parse)
            .and_then(|region| region.line),
        fortran: symbol.is_some_and(fortran::is_module_procedure),
    }
}

/// A row's name, with its parameters whether or not the build has an overload.
pub fn signature(name: &str, symbol: Option<&str>) -> String {
    match symbol {
        Some(symbol) if !name.contains(region::MARK) && !region::may_be_plain(symbol) => {
            stable(symbol)
        }
        _ => name.to_owned(),
    }
}

/// Whether only a compiler of Fortran or of regions spells a symbol so.
pub fn is_generated(symbol: &str) -> bool {
    producer(symbol).is_some() && !region::may_be_plain(symbol)
}
