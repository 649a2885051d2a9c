//! Fortran's statements, and the block sizes that CUDA Fortran's launches state.

use std::collections::HashMap;

use itertools::Itertools;
use regex::regex;

/// A constant may be defined by others, this deep.
const MOST_DEPTH: usize = 8;

/// What one file says.
#[derive(Default)]
pub struct Stated {
    /// A kernel, and the text of its block.
    launches: Vec<(String, String)>,
    /// Every value that a name is given. `None` is for a variable.
    values: HashMap<String, Vec<Option<String>>>,
    /// Each kernel's name, and the names that its symbol may have.
    kernels: Vec<(String, Vec<String>)>,
}

/// By each name that a kernel's symbol may have. Namesakes get none.
pub fn sizes(files: &[Stated]) -> HashMap<String, Vec<u32>> {
    let kernels = files
        .iter()
        .flat_map(|file| &file.kernels)
        .map(|(name, keys)| (name, keys))
        .into_group_map();
    let mut sizes = HashMap::<_, Vec<_>>::new();
    for file in files {
        for (kernel, block) in &file.launches {
            if let Some(keys) = kernels
                .get(kernel)
                .and_then(|all| all.iter().all_equal_value().ok())
                && let Some(threads @ 1..) = file.evaluate(block, files, MOST_DEPTH)
            {
                keys.iter()
                    .for_each(|key| sizes.entry(key.clone()).or_default().push(threads));
            }
        }
    }
    sizes
}

impl Stated {
    pub fn of(text: &str, fixed_form: bool) -> Self {
        let (mut stated, mut module) = (Self::default(), String::new());
        for (_, statement) in statements(text, fixed_form) {
            if let Some(found) = regex!(r"^\s*module\s+(\w+)\s*$").captures(&statement) {
                module = found[1].to_owned();
            }
            let statement = statement.replace([' ', '\t'], "");
            if let Some(call) = regex!(r"call(\w+)<<<(.*)>>>").captures(&statement) {
                stated.launches.extend(split(&call[2], ',').get(1).map(|block| (call[1].to_owned(), block.to_string())));
            } else if let Some(found) = regex!(r"attributes\([\w,]*global\b.*?subroutine(\w+)(?:.*name=(\w+))?").captures(&statement) {
                // NVHPC joins a module and its routine with `_`.
                let keys = [found[1].to_owned(), format!("{module}_{}", &found[1])].into_iter().chain(found.get(2).map(|name| name.as_str().to_lowercase()));
                stated.kernels.push((found[1].to_owned(), keys.collect()));
            } else if let Some(found) = regex!(r"^(?:parameter\((.*)\)|((?:integer|type\(dim3\)).*)::(.*)|integer(?:\*\d|\(.*?\))?([a-z][^=]*))$").captures(&statement) {
                let is_constant = found.get(1).is_some() || found.get(2).is_some_and(|kind| kind.as_str().contains("parameter"));
                for item in split(found.get(1).or(found.get(3)).or(found.get(4)).map_or("", |list| list.as_str()), ',') {
                    let (name, value) = item.split_once('=').unwrap_or((item, ""));
                    let values = stated.values.entry(name.to_owned()).or_default();
                    // A `parameter` statement follows its name's declaration.
                    values.pop_if(|last| last.is_none() && found.get(1).is_some());
                    values.push(is_constant.then(|| value.to_owned()));
                }
            }
        }
        stated
    }

    /// The threads of a product of literals, parameters and `dim3`s. A name must have one value: in this file, or else in all.
    fn evaluate(&self, text: &str, files: &[Self], depth: usize) -> Option<u32> {
        let depth = depth.checked_sub(1)?;
        let factors = match text
            .strip_prefix("dim3(")
            .or(text.strip_prefix('('))
            .and_then(|rest| rest.strip_suffix(')'))
        {
            Some(inner) if split(text, '*').len() == 1 => split(inner, ','),
            _ if text.contains('*') => split(text, '*'),
            _ if text.starts_with(|c: char| c.is_ascii_digit()) => {
                return regex!(r"^(\d+)(?:_\w+)?$").captures(text)?[1].parse().ok();
            }
            _ => {
                let owners = if self.values.contains_key(text) {
                    std::slice::from_ref(self)
                } else {
                    files
                };
                let values = owners.iter().flat_map(|file| {
                    file.values
                        .get(text)
                        .into_iter()
                        .flatten()
                        .map(move |value| (file, value))
                });
                return values
                    .map(|(file, value)| file.evaluate(value.as_ref()?, files, depth))
                    .all_equal_value()
                    .ok()?;
            }
        };
        factors.into_iter().try_fold(1_u32, |product, factor| {
            product.checked_mul(self.evaluate(factor, files, depth)?)
        })
    }
}

/// Each statement with its first line, in lower case. Comments and strings are dropped, except a `name=` value.
pub fn statements(text: &str, fixed_form: bool) -> Vec<(u32, String)> {
    let mut statements: Vec<(u32, String)> = Vec::new();
    let mut continued = false;
    for (line, number) in text.lines().zip(1..) {
        if line.starts_with('#') || fixed_form && line.starts_with(['c', 'C', '*']) {
            continue;
        }
        let marked = line
            .strip_prefix("     ")
            .and_then(|rest| rest.strip_prefix(|mark| mark != ' ' && mark != '0'))
            .filter(|_| fixed_form);
        let code = without_prose(marked.unwrap_or(line));
        if code.trim().is_empty() {
            continue;
        }
        let joins = continued || marked.is_some();
        let unfinished = code.trim_end().strip_suffix('&');
        continued = unfinished.is_some();
        let code = unfinished.unwrap_or(&code);
        let code = code.trim_start().strip_prefix('&').unwrap_or(code);
        let mut parts = code.split(';');
        if let Some((_, last)) = statements.last_mut().filter(|_| joins) {
            last.extend(parts.next());
        }
        statements.extend(parts.map(|part| (number, part.to_owned())));
    }
    statements
}

fn without_prose(line: &str) -> String {
    let mut code = String::new();
    let (mut quote, mut is_name) = (None, false);
    for c in line.chars() {
        match (quote, c) {
            (None, '!') => break,
            (None, '\'' | '"') => {
                quote = Some(c);
                let key = code.trim_end().strip_suffix('=');
                is_name = key.is_some_and(|key| key.trim_end().ends_with("name"));
            }
            (None, _) => code.push(c.to_ascii_lowercase()),
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {
                code.extend(Some(c).filter(|c| is_name && (c.is_ascii_alphanumeric() || *c == '_')))
            }
        }
    }
    code
}

/// At the separators that are outside parentheses.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    Vec::from_iter(text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == separator && depth == 0
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_literals_and_parameters_give_a_size() {
        let module = "module m\ninteger, parameter :: tile = 16, Wide = tile * 64\ninteger old\nparameter (old = 96)\ncontains\nattributes(global) subroutine k(a)\nend subroutine\nend module";
        for (block, threads) in [
            ("1024", Some(1024)),
            ("WIDE", Some(1024)),
            ("dim3(tile, 2 * tile, 1)", Some(512)),
            ("old", Some(96)),
            ("n", None),
            ("wide / 2", None),
            ("2 * tile + 1", None),
            ("tile**2", None),
        ] {
            let caller = format!(
                "subroutine run\ninteger :: n = 64\ncall K<<<dim3(1, 2, 3), &\n {block}, 0>>>(a)\nend"
            );
            let sizes = sizes(&[module, &caller].map(|text| Stated::of(text, false)));
            assert_eq!(sizes.get("m_k").map(|all| all[0]), threads, "{block}");
        }
    }
}
