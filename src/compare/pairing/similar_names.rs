//! Whether two names may be of one kernel.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `norm_kernel8` | `norm_kernel9` | Kin: numbers say nothing |
//! | `gelu_backward` | `gelu_backward_inplace` | Kin: a word was added |
//! | `gemm<64, false>` | `gemm<128, true>` | Kin: only values changed |
//! | `norm_forward_naive` | `norm_forward_warp` | Kin: two words agree, the first among them |
//! | `encoder_backward` | `wpe_backward` | Strangers: one word says too little |
//! | `launch<Advect>` | `launch<Diffuse>` | Strangers: they only share a launcher |

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use xxhash_rust::xxh3::xxh3_64;

use super::pool::Named;
use crate::gpu::names::{self, Specialisation};
use crate::model::{Function, Text};

/// Words that tell no kernel from another.
const FILLERS: [&str; 6] = ["kernel", "v", "impl", "cuda", "gpu", "new"];
/// Template arguments that choose how a kernel works, not what it does.
const VALUES: &str = "true false bool char short int long signed unsigned float double half __half __half2 \
    __nv_bfloat16 __nv_bfloat162 __nv_fp8_e4m3 __nv_fp8_e5m2 float2 float4 double2 int2 int4 const";
/// Longer lists of arguments or words are compared by their starts.
const MAX_ITEMS: usize = 64;

/// A name, taken apart.
pub(super) struct Parts<'a> {
    pub rows: Vec<&'a Function>,
    /// The rows' places in the pool.
    pub places: Vec<usize>,
    pub whole: &'a str,
    /// Without any parameter list. Of a mangled name, only the function can be read.
    pub bare: String,
    /// `bare` without namespaces.
    pub unqualified: String,
    /// The function with its namespaces, and no template arguments.
    pub path: String,
    pub specialisation: Option<Specialisation<'a>>,
    /// It has found its partner.
    pub is_taken: bool,
    arguments: OnceCell<Vec<String>>,
}

impl<'a> Parts<'a> {
    pub fn of(Named { rows, places }: Named<'a>) -> Self {
        let whole = &*rows[0].name;
        let bare = match whole {
            _ if names::is_mangled(whole) => names::template(whole).into_owned(),
            _ => names::without_any_parameters(whole),
        };
        Self {
            rows,
            places,
            whole,
            unqualified: names::unqualified(&bare),
            path: names::split_arguments(&bare).0.to_owned(),
            bare,
            specialisation: Specialisation::parse(whole),
            is_taken: false,
            arguments: OnceCell::new(),
        }
    }

    pub fn function(&self) -> &str {
        names::split_arguments(&self.unqualified).0
    }

    /// Whether each is from one source, and not from the same.
    pub fn is_elsewhere_than(&self, other: &Self) -> bool {
        let sources = self.source().zip(other.source());
        sources.is_some_and(|(own, other)| own != other)
    }

    fn source(&self) -> Option<&Text> {
        let [first, last] = [0, self.rows.len() - 1].map(|at| self.rows[at].file());
        first.filter(|_| first == last)
    }

    fn arguments(&self) -> &[String] {
        self.arguments.get_or_init(|| {
            names::split_arguments(&self.unqualified)
                .1
                .into_iter()
                .map(str::to_owned)
                .collect()
        })
    }

    /// The types, functors and lambdas among its template arguments, at any depth.
    fn subjects(&self) -> Vec<&str> {
        let list = &self.unqualified[self.function().len()..];
        // `(Mode)2` is a value.
        let outside_casts = list.split(['(', ')']).step_by(2);
        let names = outside_casts
            .flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '#')));
        let is_value = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_digit())
                || VALUES.split(' ').any(|known| known == name)
        };
        names
            .filter(|name| !name.is_empty() && !is_value(name))
            .collect()
    }

    /// Two near names share one of these: all of the words, or all but one or two neighbours.
    pub fn near_keys(&self) -> Vec<String> {
        let words = words(self.function());
        let cuts = (0..words.len())
            .flat_map(|start| [(start, 1), (start, 2)])
            .chain([(0, 0)]);
        let cuts =
            cuts.filter(|(start, count)| start + count <= words.len() && *count < words.len());
        let keys =
            cuts.map(|(start, count)| words[..start].concat() + &words[start + count..].concat());
        Vec::from_iter(BTreeSet::from_iter(keys))
    }

    /// Hashes of its template arguments: of all, and of all but each run of up to `cut` of them.
    pub fn argument_keys(&self, cut: usize) -> BTreeSet<u64> {
        let hashes = Vec::from_iter(self.arguments().iter().map(|one| xxh3_64(one.as_bytes())));
        let runs = (0..hashes.len().min(MAX_ITEMS))
            .flat_map(|at| (1..=cut).map(move |count| (at, at + count)));
        let key = |(start, end)| {
            let rest = [&hashes[..start], hashes.get(end..)?].concat();
            Some(FixedState::default().hash_one(rest))
        };
        runs.chain([(0, 0)]).filter_map(key).collect()
    }

    pub fn first_word(&self) -> Vec<String> {
        Vec::from_iter(words(self.function()).into_iter().take(1))
    }

    /// Its parameter list, where its symbol is known.
    pub fn parameters(&self) -> Option<String> {
        let signature = names::signature(self.whole, self.rows[0].symbol.as_deref());
        let list = &signature[names::without_parameters(&signature).len()..];
        (!list.is_empty()).then(|| list.to_owned())
    }
}

/// `layerNorm_kernel2` as `layer` and `norm`. A region's number stays, since it is its name.
fn words(identifier: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut last = ' ';
    for c in identifier.chars() {
        if c.is_uppercase() && last.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        last = c;
    }
    let (routine, region) = spaced.split_at(spaced.find('{').unwrap_or(spaced.len()));
    let words = routine.split(|c: char| !c.is_alphabetic());
    let mut words = Vec::from_iter(
        words
            .filter(|word| !word.is_empty() && !FILLERS.contains(word))
            .take(MAX_ITEMS)
            .map(str::to_owned),
    );
    if words.is_empty() {
        words.push(
            routine
                .trim_end_matches(|c: char| !c.is_alphabetic())
                .to_owned(),
        );
    }
    words.iter_mut().for_each(|word| word.push_str(region));
    words
}

/// How many items are in both lists, in the same order.
fn common<T>(a: &[T], b: &[T], is_same: impl Fn(&T, &T) -> bool) -> usize {
    let mut best = [0; MAX_ITEMS + 1];
    for item in a.iter().take(MAX_ITEMS) {
        let mut diagonal = 0;
        for (at, other) in b.iter().take(MAX_ITEMS).enumerate() {
            let with = diagonal + usize::from(is_same(item, other));
            diagonal = best[at + 1];
            best[at + 1] = with.max(best[at]).max(best[at + 1]);
        }
    }
    best[b.len().min(MAX_ITEMS)]
}

/// How many items one list has beyond the other, if it has all of the other's.
fn added<T>(a: &[T], b: &[T], is_same: impl Fn(&T, &T) -> bool) -> Option<usize> {
    (common(a, b, is_same) == a.len().min(b.len()).min(MAX_ITEMS))
        .then(|| a.len().abs_diff(b.len()))
}

/// How many words one identifier has beyond the other, if it is that one with a few added.
fn added_words(a: &str, b: &str) -> Option<usize> {
    let (a, b) = (words(a), words(b));
    let few = a.len().min(b.len()).min(2);
    if a.concat() == b.concat() {
        Some(0)
    } else {
        added(&a, &b, String::eq).filter(|count| *count <= few)
    }
}

/// One template, with arguments added or removed.
pub fn added_arguments(old: &Parts, new: &Parts) -> Option<usize> {
    added(old.arguments(), new.arguments(), String::eq).filter(|count| *count > 0)
}

/// How many template arguments differ, if they are about the same things.
pub fn arguments(old: &Parts, new: &Parts) -> Option<usize> {
    // Another lambda of the same function is another lambda.
    let is_near = |a: &&str, b: &&str| a == b || (!a.contains('#') && added_words(a, b).is_some());
    added(&old.subjects(), &new.subjects(), is_near)?;
    let (old, new) = (old.arguments(), new.arguments());
    Some(old.len().max(new.len()) - common(old, new, String::eq))
}

pub fn near_names(old: &Parts, new: &Parts) -> Option<usize> {
    Some(added_words(old.function(), new.function())? * MAX_ITEMS + arguments(old, new)?)
}

/// Equal parameter lists suggest a rename: with six or more parameters unless the files differ, or with three
/// or more if the names share a word.
pub fn same_parameters(old: &Parts, new: &Parts) -> Option<usize> {
    let count = old.parameters()?.split(',').count();
    let shared = common(&words(old.function()), &words(new.function()), String::eq);
    let is_telling = (count >= 6 && !old.is_elsewhere_than(new)) || (count >= 3 && shared > 0);
    arguments(old, new).filter(|_| is_telling && old.function() != new.function())
}

/// For names with the same first word: they match if they also share a second word and differ in only one, or
/// have the same list of two or more template arguments.
pub fn siblings(old: &Parts, new: &Parts) -> Option<usize> {
    let (a, b) = (words(old.function()), words(new.function()));
    let shared = common(&a, &b, String::eq);
    let others = a.len().max(b.len()) - shared;
    let same_list = old.arguments().len() >= 2 && old.arguments() == new.arguments();
    ((shared >= 2 && others == 1) || same_list).then_some(others * MAX_ITEMS + arguments(old, new)?)
}
