//! Compares types as the source spells them with those of a demangled symbol.

use super::definition::{Definition, Template};
use super::tokens::{Token, closing, items, lex};

/// The order is worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// An alias, a macro or a template parameter is in the way.
    Maybe,
    Yes,
}

/// The lists that follow a function's name in a demangled symbol.
#[derive(Debug, Default)]
pub struct Signature {
    arguments: Option<Vec<String>>,
    parameters: Option<Vec<String>>,
}

impl Signature {
    pub fn parse(demangled: &str, routine: &str) -> Self {
        let code = lex(demangled.as_bytes()).code;
        let list = |at: usize, opener: &str| {
            code.get(at).filter(|token| token.text == opener)?;
            let close = closing(&code, at)?;
            let items = items(demangled.as_bytes(), &code, at).into_iter();
            Some((Vec::from_iter(items.map(|(text, _)| text)), close + 1))
        };
        let after = |name: usize| {
            let (arguments, next) = list(name + 1, "<").unzip();
            let (parameters, _) = list(next.unwrap_or(name + 1), "(")?;
            Some(Self {
                arguments,
                parameters: Some(parameters),
            })
        };
        let mut names = (0..code.len()).filter(|&at| code[at].text == routine);
        names.find_map(after).unwrap_or_default()
    }

    /// Whether both are templates, or neither is.
    pub fn form(&self, definition: &Definition) -> Fit {
        match (&definition.template, &self.arguments) {
            _ if self.parameters.is_none() => Fit::Maybe,
            (Template::No, None) | (Template::Primary, Some(_)) => Fit::Yes,
            (Template::Specialised(_), Some(_)) => Fit::Yes,
            _ => Fit::No,
        }
    }

    pub fn parameters(&self, definition: &Definition) -> Fit {
        let Some(actual) = &self.parameters else {
            return Fit::Maybe;
        };
        let written = match &definition.parameters[..] {
            [only] if only == "void" => &[],
            all => all,
        };
        if written.iter().any(|text| text.contains("...")) {
            Fit::Maybe
        } else if written.len() != actual.len() {
            Fit::No
        } else {
            worst_fit(written, actual)
        }
    }

    /// Whether this is the instance that an explicit specialisation defines.
    pub fn specialisation(&self, definition: &Definition) -> Fit {
        match (&definition.template, &self.arguments) {
            (Template::Specialised(written), Some(actual)) if written.len() < actual.len() => {
                worst_fit(written, actual).min(self.parameters(definition))
            }
            (Template::Specialised(written), Some(actual)) => worst_fit(written, actual),
            _ => Fit::Maybe,
        }
    }
}

fn worst_fit(written: &[String], actual: &[String]) -> Fit {
    let fits = written.iter().zip(actual).map(|(a, b)| fit(a, b));
    fits.min().unwrap_or(Fit::Yes)
}

fn fit(written: &str, actual: &str) -> Fit {
    let written = written.split('=').next().unwrap_or_default();
    let [written, actual] = [written, actual].map(|text| lex(text.as_bytes()).code);
    if let Some(number) = value(&written) {
        return value(&actual).map_or(Fit::No, |other| exactly(number == other));
    }
    let pointers = |tokens: &[Token]| {
        let levels = tokens.iter().filter(|t| matches!(t.text, "*" | "["));
        levels.count()
    };
    let same_shape = pointers(&written) == pointers(&actual);
    let [written, actual] = [&written, &actual].map(|tokens| core(tokens));
    if written.first().is_some_and(|word| is_built_in(word)) {
        let written: Vec<&str> = written.into_iter().filter(|w| is_built_in(w)).collect();
        return exactly(same_shape && plain(&written) == plain(&actual));
    }
    // The written form may end with the parameter's name.
    let same_name = written.starts_with(&actual) && written.len() <= actual.len() + 1;
    if same_shape && same_name && !actual.is_empty() {
        Fit::Yes
    } else {
        Fit::Maybe
    }
}

fn exactly(same: bool) -> Fit {
    if same { Fit::Yes } else { Fit::No }
}

/// A literal template argument, such as `4`, `true` or `(unsigned int)4`.
fn value(tokens: &[Token]) -> Option<i64> {
    let start = match tokens.first()?.text {
        "(" => closing(tokens, 0)? + 1,
        _ => 0,
    };
    let text: String = tokens[start..].iter().map(|token| token.text).collect();
    match text.as_str() {
        "true" => Some(1),
        "false" => Some(0),
        _ => text.trim_end_matches(['u', 'U', 'l', 'L']).parse().ok(),
    }
}

/// A type's words and numbers, without qualifiers and scopes.
fn core<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    const QUALIFIERS: &str = "const volatile struct class enum typename restrict __restrict \
                              __restrict__ __grid_constant__";
    let is_scope = |at: usize| tokens.get(at + 1).is_some_and(|next| next.text == "::");
    (0..tokens.len())
        .filter(|&at| !is_scope(at))
        .map(|at| tokens[at].text)
        .filter(|text| text.bytes().all(super::tokens::is_word_byte))
        .filter(|&text| !QUALIFIERS.split(' ').any(|word| word == text))
        .collect()
}

fn is_built_in(word: &str) -> bool {
    let words = "void bool char short int long float double signed unsigned";
    words.split(' ').any(|built_in| built_in == word)
}

/// One spelling for `long`, `long int` and `signed long`.
fn plain<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut words = words.to_vec();
    words.retain(|word| !matches!(*word, "int" | "signed"));
    words.sort_unstable();
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_fit_by_what_can_be_known() {
        for (written, actual, expected) in [
            ("const float* __restrict__ x", "float const*", Fit::Yes),
            ("unsigned n = 4", "unsigned int", Fit::Yes),
            ("float x[]", "float*", Fit::Yes),
            ("float x", "float*", Fit::No),
            ("long long n", "long", Fit::No),
            ("int n", "geo::Grid", Fit::No),
            ("Grid<4> grid", "geo::Grid<4>", Fit::Yes),
            ("size_t n", "unsigned long", Fit::Maybe),
            ("4", "(unsigned int)4", Fit::Yes),
            ("true", "false", Fit::No),
            ("TILE", "32", Fit::Maybe),
        ] {
            assert_eq!(fit(written, actual), expected, "{written} / {actual}");
        }
    }
}
