//! The lambdas in a function's body.

use std::ops::Range;

use super::directives::Directive;
use super::tokens::{Token, closing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lambda {
    pub line: u32,
    pub last_line: u32,
    /// From the start of its statement, which may have its label.
    pub bytes: Range<usize>,
    pub directives: Vec<Directive>,
    pub inner: Vec<Self>,
    /// It has an attribute such as `__device__`, or a macro that may stand for one.
    pub is_marked: bool,
    /// The tokens of its parameter list.
    parameters: Vec<String>,
}

impl Lambda {
    /// What a call of a macro may make of its arguments.
    pub fn of_macro(call: &[Token]) -> Self {
        let (first, last) = (call[0], call[call.len() - 1]);
        Self {
            line: first.line,
            last_line: last.line,
            bytes: first.start..last.end(),
            directives: Vec::new(),
            inner: Vec::new(),
            is_marked: true,
            parameters: Vec::new(),
        }
    }
}

/// Those inside another lambda are its own, since they are numbered apart.
pub fn outermost(body: &[Token]) -> Vec<Lambda> {
    let text = |at: usize| body.get(at).map_or("", |token| token.text);
    let lambda_at = |at: usize| {
        let introduced = match text(at) {
            "[" if matches!(text(at - 1), "(" | "," | "=" | "{" | "return") => closing(body, at)?,
            // Only a macro such as KOKKOS_LAMBDA can give an argument a body.
            _ if matches!(text(at - 1), "(" | "," | "=" | "return") && body[at].is_word() => at,
            _ => return None,
        };
        let open = (introduced + 1..body.len()).find(|&next| !body[next].is_word())?;
        let close = if text(open) == "(" {
            closing(body, open)?
        } else {
            open
        };
        let is_macro = introduced == at;
        let follows = &body[(close + usize::from(close > open)).min(body.len() - 1)];
        if is_macro && !(follows.is_word() || matches!(follows.text, "{" | "-")) {
            return None;
        }
        let start = (close..body.len())
            .find(|&next| matches!(text(next), "{" | ";"))
            .filter(|&next| text(next) == "{")?;
        let end = closing(body, start)?;
        let has = |tokens: &[Token], marks: &[&str]| {
            tokens.iter().any(|token| marks.contains(&token.text))
        };
        if is_macro
            && (has(&body[(close + 1).min(start)..start], &["(", ")", "[", ","])
                || !has(&body[start..end], &[";"]))
        {
            return None;
        }
        let first = (0..at)
            .rfind(|&before| matches!(text(before), ";" | "{" | "}"))
            .map_or(0, |before| before + 1);
        let parameters = body[open..close]
            .iter()
            .skip(1)
            .map(|token| token.text.to_owned())
            .collect();
        Some((
            Lambda {
                line: body[at].line,
                last_line: body[end].line,
                bytes: body[first].start..body[end].end(),
                directives: Vec::new(),
                inner: outermost(&body[start..=end]),
                is_marked: is_macro || open > introduced + 1,
                parameters,
            },
            end,
        ))
    };
    let (mut found, mut at) = (Vec::new(), 1);
    while at < body.len() {
        if let Some((lambda, end)) = lambda_at(at) {
            found.push(lambda);
            at = end;
        }
        at += 1;
    }
    found
}

/// The lambda that a compiler calls `{lambda(PARAMETERS)#NUMBER}`. The number counts lambdas with the same
/// parameter types.
pub fn find<'a>(lambdas: &'a [Lambda], parameters: &str, number: usize) -> Option<&'a Lambda> {
    let place = number.checked_sub(1)?;
    by_parameters(lambdas, parameters)
        .iter()
        .find_map(|list| list.get(place).copied())
}

/// Those that have these parameter types, and then, since aliases may hide types, those that have as many parameters.
pub fn by_parameters<'a>(lambdas: &'a [Lambda], parameters: &str) -> [Vec<&'a Lambda>; 2] {
    let commas = |lambda: &&Lambda| {
        lambda
            .parameters
            .iter()
            .filter(|token| *token == ",")
            .count()
    };
    let is_simple = !parameters.contains(['<', '(']);
    let alike = lambdas
        .iter()
        .filter(|lambda| lambda.parameters.is_empty() == parameters.is_empty())
        .filter(|lambda| !is_simple || commas(lambda) == parameters.matches(',').count());
    let types = || {
        parameters
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
    };
    let same = alike
        .clone()
        .filter(|lambda| types().all(|word| lambda.parameters.iter().any(|token| token == word)));
    [same.collect(), alike.collect()]
}
