//! Fortran's statements, and the block sizes that CUDA Fortran's launches state.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use regex::regex;

use crate::util::words::identifiers;

/// A constant may be defined by others, this deep.
const MOST_DEPTH: usize = 8;

/// A module, a program or a routine.
#[derive(Default)]
struct Scope {
    /// The one that contains it.
    host: Option<usize>,
    /// Every value that a name is given. `None` is for a variable.
    values: HashMap<String, Vec<Option<String>>>,
    /// The modules that it uses, each with what follows its name.
    uses: Vec<(String, String)>,
    /// Whether a name is private. The empty one stands for all others.
    private: HashMap<String, bool>,
    /// It may declare anything else, as in an included file or an interface.
    is_open: bool,
}

/// What a project's files say.
#[derive(Default)]
pub struct Stated {
    scopes: Vec<Scope>,
    modules: HashMap<String, Vec<usize>>,
    /// A scope, a kernel, and the text of its block.
    launches: Vec<(usize, String, String)>,
    /// By each kernel's name, the names that its symbol may have.
    kernels: HashMap<String, HashSet<Vec<String>>>,
}

impl Stated {
    pub fn add(&mut self, text: &str, fixed_form: bool) {
        let text = regex!(r"(?ms)^#\s*if\s+0\b.*?^#\s*e(?:lse|lif|ndif)").replace_all(text, "#");
        let text = regex!(r"(?m)^#\s*include.*").replace_all(&text, "      include");
        let macros = regex!(r"(?m)^#\s*define\s+(\w+)")
            .captures_iter(&text)
            .map(|found| found[1].to_lowercase());
        let (macros, mut module, mut interfaces) = (Vec::from_iter(macros), String::new(), 0);
        // A main program needs no head.
        let mut at = self.open(None, "");
        for (_, spaced) in statements(&text, fixed_form) {
            let statement = spaced
                .trim_start_matches(|c: char| c.is_ascii_digit() || c.is_whitespace())
                .replace([' ', '\t'], "");
            if let Some(found) =
                regex!(r"^(end)?(?:abstract)?interface\w*(?:\(.*\))?$").captures(&statement)
            {
                interfaces += if found.get(1).is_some() { -1 } else { 1 };
            } else if regex!(r"^\s*type\s*(?:,.*)?(?:::|\s)\s*\w+\s*$").is_match(&spaced)
                || interfaces == 0 && statement.starts_with("moduleprocedure")
                || regex!(r"^(?:\w+:)?block$").is_match(&statement)
            {
                at = self.open(Some(at), "");
                self.scopes[at].is_open = statement.starts_with("module");
            } else if regex!(
                r"^end(?:$|subroutine|function|program|procedure|type|block|(?:sub)?module)"
            )
            .is_match(&statement)
                && !statement.contains('=')
            {
                at = self.scopes[at].host.unwrap_or(at);
            } else if let Some(found) =
                regex!(r"^\s*(?:module|program|submodule\s*\((?:.*:)?\s*(\w+)\s*\))\s*\b(\w+)\s*$")
                    .captures(&spaced)
            {
                at = self.open(Some(at), "");
                self.scopes[at].uses.extend(
                    found
                        .get(1)
                        .map(|parent| (parent.as_str().to_owned(), String::new())),
                );
                module = found[2].to_owned();
                self.modules.entry(module.clone()).or_default().push(at);
            } else if let Some(head) =
                regex!(r"^([\w\s*(),=]*?)\b(?:subroutine|function)\s+(\w+)\s*(\(.*|$)")
                    .captures(&spaced)
            {
                at = self.open(Some(at), &head[3]);
                if interfaces == 0 && regex!(r"\b(?:grid_)?global\b").is_match(&head[1]) {
                    // NVHPC joins a module and its routine with `_`.
                    let bound = regex!(r"name=(\w+)")
                        .captures(&statement)
                        .map(|name| name[1].to_lowercase());
                    let keys = [head[2].to_owned(), format!("{module}_{}", &head[2])]
                        .into_iter()
                        .chain(bound);
                    self.kernels
                        .entry(head[2].to_owned())
                        .or_default()
                        .insert(keys.collect());
                }
            } else if let Some(call) = regex!(r"call(\w+)<<<(.*)>>>").captures(&statement) {
                let block = split(&call[2], ',').get(1).map(|block| block.to_string());
                let block = block.filter(|block| {
                    identifiers(block).all(|word| macros.iter().all(|name| name != word))
                });
                self.launches
                    .extend(block.map(|block| (at, call[1].to_owned(), block)));
            } else {
                self.scopes[at].declare(&statement);
            }
        }
    }

    fn open(&mut self, host: Option<usize>, arguments: &str) -> usize {
        let values = identifiers(arguments)
            .map(|name| (name.to_owned(), vec![None]))
            .collect();
        self.scopes.push(Scope {
            host,
            values,
            ..Scope::default()
        });
        self.scopes.len() - 1
    }

    /// By each name that a kernel's symbol may have. Namesakes get none.
    pub fn sizes(&self) -> HashMap<String, Vec<u32>> {
        let mut sizes = HashMap::<_, Vec<_>>::new();
        for (scope, kernel, block) in &self.launches {
            if let Some(keys) = self
                .kernels
                .get(kernel)
                .and_then(|all| all.iter().exactly_one().ok())
                && let Some(threads @ 1..) = self.evaluate(block, *scope, MOST_DEPTH)
            {
                keys.iter()
                    .for_each(|key| sizes.entry(key.clone()).or_default().push(threads));
            }
        }
        sizes
    }

    /// The threads of a product of literals, parameters and `dim3`s.
    fn evaluate(&self, text: &str, scope: usize, depth: usize) -> Option<u32> {
        let depth = depth.checked_sub(1)?;
        let factors = match text
            .strip_prefix("dim3(")
            .or(text.strip_prefix('('))
            .and_then(|rest| rest.strip_suffix(')'))
        {
            _ if split(text, '*').len() > 1 => split(text, '*'),
            Some(inner) => split(inner, ','),
            _ if text.starts_with(|c: char| c.is_ascii_digit()) => {
                return regex!(r"^(\d+)(?:_\w+)?$").captures(text)?[1].parse().ok();
            }
            _ => {
                let (owner, name) = self.find(text, scope, MOST_DEPTH)??;
                let values = self.scopes[owner].values.get(&name)?.iter();
                return values
                    .map(|value| self.evaluate(value.as_ref()?, owner, depth))
                    .all_equal_value()
                    .ok()?;
            }
        };
        factors.into_iter().try_fold(1_u32, |product, factor| {
            product.checked_mul(self.evaluate(factor, scope, depth)?)
        })
    }

    /// The scope that declares a name, and the name that it has there. `Some(None)` if that cannot be known.
    fn find(&self, name: &str, at: usize, depth: usize) -> Option<Option<(usize, String)>> {
        let (scope, depth) = (&self.scopes[at], depth.checked_sub(1)?);
        if scope.values.contains_key(name) {
            return Some(Some((at, name.to_owned())));
        }
        for (module, list) in &scope.uses {
            let lists = scope
                .uses
                .iter()
                .filter(|(other, _)| other == module)
                .map(|(_, list)| list.trim_start_matches("only:"));
            let items = lists
                .flat_map(|list| list.split(','))
                .map(|item| item.split_once("=>").unwrap_or((item, item)));
            let find = |name: &str| {
                let Ok(&owner) = self.modules.get(module)?.iter().exactly_one() else {
                    return Some(None);
                };
                let private = &self.scopes[owner].private;
                (private.get(name).or(private.get("")) != Some(&true))
                    .then(|| self.find(name, owner, depth))?
            };
            let is_unlisted =
                !list.starts_with("only:") && items.clone().all(|(_, theirs)| theirs != name);
            if let Some((_, theirs)) = items.clone().find(|(own, _)| *own == name) {
                return Some(find(theirs).flatten());
            } else if let Some(found) = is_unlisted.then(|| find(name)).flatten() {
                return Some(found);
            }
        }
        if scope.is_open {
            Some(None)
        } else {
            self.find(name, scope.host?, depth)
        }
    }
}

impl Scope {
    fn declare(&mut self, statement: &str) {
        if let Some(found) = regex!(r"^use(?:,\w+)?(?:::)?(\w+)(?:,(.*))?$").captures(statement) {
            // What a submodule uses hides what its parent has.
            self.uses.insert(
                0,
                (
                    found[1].to_owned(),
                    found.get(2).map_or("", |list| list.as_str()).to_owned(),
                ),
            );
        }
        self.is_open |= statement == "include";
        if let Some(found) = regex!(r"^(public|private)(?:::)?([\w,]*)$").captures(statement) {
            return self.private.extend(
                found[2]
                    .split(',')
                    .map(|name| (name.to_owned(), &found[1] == "private")),
            );
        }
        let list = regex!(
            r"^(?:parameter\((.*)\)|(?:\w+:)?associate\((.*)\)|(.*)::(.*)|(?:integer(?:\*\d|\(.*?\))?|type\(dim3\)|common(?:/\w*/)?)([a-z][^=]*))$"
        );
        let Some(found) = list.captures(statement) else {
            return;
        };
        let kind = found.get(3).map_or("", |kind| kind.as_str());
        let items = [1, 2, 4, 5].into_iter().find_map(|group| found.get(group));
        for item in split(items.map_or("", |items| items.as_str()), ',') {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            if kind.contains("private") || kind.contains("public") {
                self.private
                    .insert(name.to_owned(), kind.contains("private"));
            }
            let values = self.values.entry(name.to_owned()).or_default();
            // A `parameter` statement follows its name's declaration.
            values.pop_if(|last| last.is_none() && found.get(1).is_some());
            values.push(
                (found.get(1).is_some() || kind.contains("parameter")).then(|| value.to_owned()),
            );
        }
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
        let module = "module m\ninteger, parameter :: tile = 16, Wide = tile * 64\ninteger, parameter, private :: n = 8\ntype t\ninteger :: tile\nend type\ninterface\nattributes(global) subroutine k(a)\nend subroutine\nend interface\ninteger old\nparameter (old = 96)\ncontains\nattributes(global) subroutine k(a)\nend subroutine\nend module";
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
            assert_eq!(
                size(module, "use m\ninteger :: n = 64", block),
                threads,
                "{block}"
            );
        }
        for (head, threads) in [
            ("", None),
            ("use m, only: wide => old", Some(96)),
            ("use m, only: tile", None),
            ("use m, only: wide => n", None),
            ("use m\ntype(dim3) grid, wide", None),
            ("use m\nassociate(wide => 8)", None),
        ] {
            assert_eq!(size(module, head, "wide"), threads, "{head}");
        }
    }

    fn size(module: &str, head: &str, block: &str) -> Option<u32> {
        let mut stated = Stated::default();
        stated.add(module, false);
        stated.add(&format!("subroutine run\n{head}\n#if 0\ncall k<<<1, 1>>>(a)\n#endif\ncall K<<<dim3(1, 2, 3), &\n {block}, 0>>>(a)\nend"), false);
        stated.sizes().get("m_k").map(|all| all[0])
    }
}
