//! The loops and the callees around some lines of device code, where an edit may save registers.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use super::cpp;
use super::definition::Definition;
use super::tokens::{Token, closing, lex};

/// The host's compiler knows neither `#pragma unroll` nor `__noinline__`.
fn is_device_only(function: &Definition) -> bool {
    let has = |word: &str| function.specifiers.iter().any(|own| own == word);
    !function.is_class && (has("__device__") || has("__global__")) && !has("__host__")
}

/// The byte at which each loop that holds or is among these lines starts, the innermost first.
pub fn loops(text: &[u8], lines: &RangeInclusive<u32>) -> Vec<usize> {
    let code = lex(text).code;
    let functions = cpp::definitions(text, &code, |_| true);
    let is_loop = |at: &usize| {
        let is_inside = |function: &Definition| {
            (function.body_start..function.body_end).contains(&code[*at].start)
        };
        code[*at].text == "for"
            && functions
                .iter()
                .filter(|function| is_device_only(function))
                .any(is_inside)
    };
    let extent = |at: usize| {
        Some((
            code[at].line..code[statement_end(&code, at)?].line,
            code[at].start,
        ))
    };
    let mut found = Vec::from_iter((0..code.len()).filter(is_loop).filter_map(extent));
    found.retain(|(own, _)| own.start <= *lines.end() && *lines.start() <= own.end);
    found.sort_by_key(|(own, _)| (!lines.contains(&own.start), own.len()));
    found.into_iter().map(|(_, start)| start).collect()
}

fn statement_end(code: &[Token], mut at: usize) -> Option<usize> {
    loop {
        match code.get(at)?.text {
            "(" => at = closing(code, at)?,
            "{" => return closing(code, at),
            ";" => return Some(at),
            _ => {}
        }
        at += 1;
    }
}

/// The names of the functions that hold these lines, or that they call.
pub fn callees(text: &[u8], lines: &RangeInclusive<u32>) -> HashSet<String> {
    let code = lex(text).code;
    let holds = |function: &Definition| {
        function.lines.start <= *lines.end() && *lines.start() < function.lines.end
    };
    let holders = cpp::definitions(text, &code, |_| true)
        .into_iter()
        .filter(holds)
        .map(|function| function.name);
    let calls = code.windows(2).filter(|pair| {
        lines.contains(&pair[0].line) && pair[0].is_word() && matches!(pair[1].text, "(" | "<")
    });
    holders
        .chain(calls.map(|pair| pair[0].text.to_owned()))
        .collect()
}

/// For each device function of these names that may be inlined: its `__forceinline__`, or else the empty place after its `__device__`.
pub fn inlined(text: &[u8], names: &HashSet<String>) -> Vec<Range<usize>> {
    let code = lex(text).code;
    let place = |function: Definition| {
        let head = Vec::from_iter(code.iter().filter(|token| {
            token.line >= function.lines.start && token.start < function.name_start
        }));
        let find = |word: &str| {
            head.iter()
                .rfind(|token| token.text == word)
                .filter(|_| function.specifiers.iter().any(|own| own == word))
        };
        let device = find("__device__")
            .filter(|_| is_device_only(&function) && find("__noinline__").is_none())?;
        Some(
            find("__forceinline__")
                .map_or(device.end()..device.end(), |token| token.start..token.end()),
        )
    };
    cpp::definitions(text, &code, |name| names.contains(name))
        .into_iter()
        .filter_map(place)
        .collect()
}
