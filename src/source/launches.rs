//! Where a kernel's launches are written.

use std::ops::Range;

use super::tokens::{Token, closing};
use crate::model::{Location, Text};

/// `kernel<<<...>>>`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchSite {
    pub kernel: String,
    pub line: u32,
    /// The numbers between its chevrons.
    numbers: Vec<u32>,
}

/// The launches of the kernels whose names are `wanted`.
pub fn find(code: &[Token], wanted: impl Fn(&str) -> bool) -> Vec<LaunchSite> {
    let opens = |at: usize| {
        code.get(at..at + 3)
            .is_some_and(|three| three.iter().all(|token| token.text == "<"))
    };
    let site = |at: usize| {
        let name = code.get(at).filter(|token| {
            token.is_word()
                && code.get(at + 1).is_some_and(|next| next.text == "<")
                && wanted(token.text)
        })?;
        let statement = &code[..at + code[at..].iter().position(|token| token.text == ";")?];
        let start = if opens(at + 1) {
            at + 1
        } else {
            closing(statement, at + 1)? + 1
        };
        let configuration = statement
            .get(start..)
            .filter(|_| opens(start))?
            .iter()
            .take_while(|token| token.text != ">");
        Some(LaunchSite {
            kernel: name.text.to_owned(),
            line: name.line,
            numbers: configuration
                .filter_map(|token| token.text.parse().ok())
                .collect(),
        })
    };
    (0..code.len()).filter_map(site).collect()
}

/// The launch of this many threads. `callers` are the functions that it may be in: each with its file,
/// its own line and all its lines. Where the launch cannot be told, as behind a macro, it is that function.
pub fn choose(
    sites: &[(Text, LaunchSite)],
    callers: &[(&Text, u32, &Range<u32>)],
    threads: u32,
) -> Option<Location> {
    let is_inside = |(path, site): &&(Text, LaunchSite)| {
        callers
            .iter()
            .any(|(own, _, lines)| *own == path && lines.contains(&site.line))
    };
    let mut found = Vec::from_iter(sites.iter().filter(is_inside));
    if found.is_empty() && (callers.is_empty() || sites.len() == 1) {
        found.extend(sites);
    }
    if found.len() > 1 {
        found.retain(|(_, site)| site.numbers.contains(&threads));
    }
    let (path, line) = match (&found[..], callers) {
        ([(path, site)], _) => (path, site.line),
        (_, [(path, line, _)]) => (*path, *line),
        _ => return None,
    };
    Some(Location {
        path: path.to_string(),
        line: Some(line),
    })
}

#[cfg(test)]
mod tests {
    use super::super::tokens::lex;
    use super::*;

    #[test]
    fn a_launch_is_told_by_its_function_and_then_its_size() {
        let text = "void a() { k<<<1, 64>>>(p); }\nvoid b() {\n  ns::k<P<int>, 2><<<n, 256>>>(p);\n  k<3> <<<n, 1024>>>(p);\n  if (k < 3) other<<<1, 1>>>(); }";
        let path = Text::from("a.cu");
        let sites = Vec::from_iter(
            find(&lex(text.as_bytes()).code, |name| name == "k")
                .into_iter()
                .map(|site| (path.clone(), site)),
        );
        assert_eq!(
            Vec::from_iter(sites.iter().map(|(_, site)| site.line)),
            [1, 3, 4]
        );
        let line = |caller: u32, lines: Range<u32>, threads| {
            choose(&sites, &[(&path, caller, &lines)], threads)?.line
        };
        assert_eq!(
            [line(1, 1..2, 1024), line(2, 2..6, 1024), line(2, 2..6, 512)],
            [Some(1), Some(4), Some(2)]
        );
    }
}
