//! The macros that stand for `__global__` or for a limit on registers.

use std::collections::HashSet;

use super::tokens::Token;

/// A macro's name, and the words of its body.
pub type Define = (String, Vec<String>);

/// A file with none of these words, and no wanted name, is not worth lexing.
pub const TELLING_WORDS: [&str; 3] = ["__global__", "__launch_bounds__", "__maxnreg__"];

pub fn define(tokens: &[Token]) -> Option<Define> {
    let (name, body) = tokens.split_first()?;
    let words = body.iter().filter(|token| token.is_word());
    let words: Vec<String> = words.map(|token| token.text.to_owned()).collect();
    // One that ends a declaration of its own says nothing about the function that follows it.
    let complete = body.iter().any(|token| matches!(token.text, "{" | ";"));
    (!complete && !words.is_empty()).then(|| (name.text.to_owned(), words))
}

pub struct Macros {
    names: HashSet<String>,
    global: HashSet<String>,
    limiting: HashSet<String>,
}

impl Macros {
    pub fn new(defines: &[Define]) -> Self {
        Self {
            names: defines.iter().map(|(name, _)| name.clone()).collect(),
            global: standing_for(&TELLING_WORDS[..1], defines),
            limiting: standing_for(&TELLING_WORDS[1..], defines),
        }
    }

    pub fn defines(&self, word: &str) -> bool {
        self.names.contains(word)
    }

    /// A macro from outside the repository, such as `CUTLASS_GLOBAL`, is known by its name.
    pub fn is_global(&self, word: &str) -> bool {
        self.global.contains(word)
            || word == "global"
            || word.split('_').any(|part| part == "GLOBAL")
    }

    pub fn limits_registers(&self, word: &str) -> bool {
        self.limiting.contains(word) || word.contains("LAUNCH_BOUNDS")
    }
}

/// These words, and the macros that expand to one of them at any depth.
fn standing_for(words: &[&str], defines: &[Define]) -> HashSet<String> {
    let mut known: HashSet<String> = words.iter().map(|&word| word.to_owned()).collect();
    loop {
        let before = known.len();
        for (name, body) in defines {
            if body.iter().any(|word| known.contains(word)) {
                known.insert(name.clone());
            }
        }
        if known.len() == before {
            return known;
        }
    }
}
