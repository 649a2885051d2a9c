//! Kernels that Triton compiles once for each set of values. All have one symbol there, so regguard
//! spells its own, which is also the name:
//!
//! ```text
//! matmul<BLOCK_M=128, ACTIVATION='relu', num_warps=4, num_stages=3>(*fp16:16, i32, 1)
//! ```

use std::fmt::{self, Write};

use regex::regex;

use super::{split_arguments, without_parameters};

/// Every specialisation has this setting, and no C++ name does.
const MARK: &str = "num_warps=";

#[derive(Debug, PartialEq, Eq)]
pub struct Specialisation<'a> {
    /// With the functions and classes around it, as in `test_add::kernel`.
    pub function: &'a str,
    /// The constexprs, then the options.
    pub settings: Vec<(&'a str, &'a str)>,
    pub parameters: Vec<&'a str>,
}

pub fn is_specialisation(name: &str) -> bool {
    name.ends_with(')') && name.contains(MARK)
}

impl<'a> Specialisation<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let head = is_specialisation(name).then(|| without_parameters(name))?;
        let (function, settings) = split_arguments(head);
        let list = name[head.len()..].strip_prefix('(')?.strip_suffix(')')?;
        let settings = settings.into_iter().map(|one| one.split_once('='));
        Some(Self {
            function,
            settings: settings.collect::<Option<_>>()?,
            parameters: super::syntax::split_list(list),
        })
    }

    /// The function's own identifier, which is the symbol that Triton gives it.
    pub fn identifier(&self) -> &'a str {
        self.function.rsplit("::").next().unwrap_or_default()
    }

    pub fn setting(&self, key: &str) -> Option<&'a str> {
        let found = self.settings.iter().find(|(own, _)| *own == key);
        found.map(|(_, value)| *value)
    }
}

impl fmt::Display for Specialisation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings.iter();
        let settings = Vec::from_iter(settings.map(|(key, value)| format!("{key}={value}")));
        let (settings, parameters) = (settings.join(", "), self.parameters.join(", "));
        write!(f, "{}<{settings}>({parameters})", self.function)
    }
}

/// Any text as one item of a name: without addresses, with round brackets only, and with `%XX` for
/// whatever would take the name apart.
pub fn item(text: &str) -> String {
    const OPENING: [char; 4] = ['(', '[', '{', '<'];
    const CLOSING: [char; 4] = [')', ']', '}', '>'];
    let address = regex!(" at 0x[0-9a-fA-F]+|0x[0-9a-fA-F]{10,}");
    let text = address.replace_all(text, "");
    let step = |depth: usize, c: char| match c {
        _ if OPENING.contains(&c) => Some(depth + 1),
        _ if CLOSING.contains(&c) => depth.checked_sub(1),
        _ => Some(depth),
    };
    let is_balanced = text.chars().try_fold(0, step) == Some(0);
    let (mut item, mut depth) = (String::new(), 0);
    for c in text.chars() {
        depth = step(depth, c).filter(|_| is_balanced).unwrap_or(0);
        match c {
            _ if is_balanced && OPENING.contains(&c) => item.push('('),
            _ if is_balanced && CLOSING.contains(&c) => item.push(')'),
            ',' if depth > 0 => item.push(c),
            _ if c.is_alphanumeric() || "_.+-*='/ ".contains(c) => item.push(c),
            _ => (c.encode_utf8(&mut [0; 4]).bytes()).for_each(|b| _ = write!(item, "%{b:02X}")),
        }
    }
    item
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gpu::names;

    #[test]
    fn an_item_is_readable_and_has_no_address() {
        for (text, expected) in [
            ("'relu'", "'relu'"),
            ("-1e-05", "-1e-05"),
            ("tensordesc<fp16[64, 32]>", "tensordesc(fp16(64, 32))"),
            ("<ops.Scale object at 0x7f3a5c>", "(ops.Scale object)"),
            ("'a, b>#\n'", "'a%2C b%3E%23%0A'"),
        ] {
            assert_eq!(item(text), expected);
        }
    }

    #[test]
    fn no_other_name_is_taken_for_one() {
        for name in ["num_warps", "k<4>(int)", "k<&operator==>(int)"] {
            assert_eq!(Specialisation::parse(name), None);
        }
    }

    proptest! {
        #![proptest_config(crate::model::arbitrary::config())]

        #[test]
        fn a_name_reads_back_and_is_its_own_symbol(value in r"[a(),<>\[\]{}=#$:\\ é]{0,12}") {
            let value = item(&format!("'{value}'"));
            let parts = Specialisation {
                function: "test::scale_12_gpu",
                settings: vec![("MODE", &value), ("num_warps", "4")],
                parameters: vec!["*fp32:16", &value],
            };
            let name = parts.to_string();
            prop_assert_eq!(names::stable(&name), &*name);
            prop_assert_eq!(names::template(&name), parts.function);
            prop_assert_eq!(Specialisation::parse(&name), Some(parts));
        }
    }
}
