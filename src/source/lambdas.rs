//! The lambdas in a function's body.

use super::directives::Directive;
use super::tokens::{Token, closing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lambda {
    pub line: u32,
    pub last_line: u32,
    pub directives: Vec<Directive>,
    pub inner: Vec<Self>,
    /// The tokens of its parameter list.
    parameters: Vec<String>,
}

/// Those inside another lambda are its own, since they are numbered apart.
pub fn outermost(body: &[Token]) -> Vec<Lambda> {
    let text = |at: usize| body.get(at).map_or("", |token| token.text);
    let lambda_at = |at: usize| {
        let introduced = match text(at) {
            "[" if matches!(text(at - 1), "(" | "," | "=" | "{" | "return") => closing(body, at)?,
            // KOKKOS_LAMBDA and the like stand for `[=] __device__`.
            word if word.rsplit('_').next() == Some("LAMBDA") => at,
            _ => return None,
        };
        let open = (introduced + 1..body.len()).find(|&next| !body[next].is_word())?;
        let close = if text(open) == "(" {
            closing(body, open)?
        } else {
            open
        };
        let start = (close..body.len())
            .find(|&next| matches!(text(next), "{" | ";"))
            .filter(|&next| text(next) == "{")?;
        let parameters = body[open..close]
            .iter()
            .skip(1)
            .map(|token| token.text.to_owned())
            .collect();
        let end = closing(body, start)?;
        Some((
            Lambda {
                line: body[at].line,
                last_line: body[end].line,
                directives: Vec::new(),
                inner: outermost(&body[start..=end]),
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
/// parameter types. Where type aliases hide those, this goes by the number of parameters.
pub fn find<'a>(lambdas: &'a [Lambda], parameters: &str, number: usize) -> Option<&'a Lambda> {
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
    let mut same = alike
        .clone()
        .filter(|lambda| types().all(|word| lambda.parameters.iter().any(|token| token == word)));
    let place = number.checked_sub(1)?;
    same.nth(place).or(alike.clone().nth(place))
}
