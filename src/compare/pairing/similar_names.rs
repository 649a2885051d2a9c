//! A name taken apart, for when no diff shows whether two are of one kernel.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `norm_kernel8` | `norm_kernel9` | Kin: numbers say nothing |
//! | `gelu_backward` | `gelu_backward_inplace` | Kin: a word was added |
//! | `gemm<64, false>` | `gemm<128, true>` | Kin: only values changed |
//! | `encoder_backward` | `wpe_backward` | Strangers: one word says too little |
//! | `launch<Advect>` | `launch<Diffuse>` | Strangers: they only share a launcher |

use std::cell::OnceCell;

use itertools::Itertools;

use super::pool::{Keyed, Named};
use crate::gpu::names::{self, Specialisation};
use crate::model::Function;

/// Words that tell no kernel from another.
const FILLERS: [&str; 6] = ["kernel", "v", "impl", "cuda", "gpu", "new"];
/// Template arguments that choose how a kernel works, not what it does.
const VALUES: &str = "true false bool char short int long signed unsigned float double half __half __half2 \
    __nv_bfloat16 __nv_bfloat162 __nv_fp8_e4m3 __nv_fp8_e5m2 float2 float4 double2 int2 int4 const";
/// A longer name is compared by its first words.
const MAX_ITEMS: usize = 64;

/// A name, taken apart.
pub(super) struct Parts<'a> {
    pub rows: Vec<&'a Function>,
    /// The rows' places in the pool.
    pub places: Vec<usize>,
    pub whole: &'a str,
    /// Its number in the diff, where that has it.
    pub definition: Option<u64>,
    /// Likewise that of its functor.
    pub classes: Option<u64>,
    /// Without namespaces and any parameter list. Of a mangled name, only the function can be read.
    unqualified: String,
    /// The function with its namespaces, and no template arguments.
    pub path: String,
    pub specialisation: Option<Specialisation<'a>>,
    /// It has found its partner.
    pub is_taken: bool,
    arguments: OnceCell<Vec<String>>,
    parameters: OnceCell<Vec<String>>,
}

impl<'a> Parts<'a> {
    pub fn of(first: &Keyed, Named { rows, places }: Named<'a>) -> Self {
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
            definition: first.descent.definition,
            classes: first.descent.classes,
            specialisation: Specialisation::parse(whole),
            is_taken: false,
            arguments: OnceCell::new(),
            parameters: OnceCell::new(),
        }
    }

    pub fn function(&self) -> &str {
        names::split_arguments(&self.unqualified).0
    }

    pub fn arguments(&self) -> &[String] {
        self.arguments.get_or_init(|| {
            names::split_arguments(&self.unqualified)
                .1
                .into_iter()
                .map(str::to_owned)
                .collect()
        })
    }

    /// Empty where they are not known.
    pub fn parameters(&self) -> &[String] {
        self.parameters.get_or_init(|| {
            let list = names::parameters(self.rows[0]).unwrap_or_default();
            let items = list.trim_matches(['(', ')']).split_terminator(", ");
            items.map(str::to_owned).collect()
        })
    }

    /// The words of its template arguments, at any depth, each with whether it only chooses how the kernel works.
    fn argument_words(&self) -> impl Iterator<Item = (&str, bool)> {
        let list = &self.unqualified[self.function().len()..];
        // `(Mode)2` is a value.
        let outside_casts = list.split(['(', ')']).step_by(2);
        let words = outside_casts
            .flat_map(|part| part.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '#')));
        let is_value = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_digit())
                || VALUES.split(' ').any(|known| known == word)
        };
        words
            .filter(|word| !word.is_empty())
            .map(move |word| (word, is_value(word)))
    }

    pub fn values(&self) -> Vec<&str> {
        self.argument_words()
            .filter_map(|(word, is_value)| is_value.then_some(word))
            .collect()
    }

    /// What it works on: the first word of each type and functor, and each lambda.
    pub fn subjects(&self) -> Vec<String> {
        let subjects = self.argument_words().filter(|(_, is_value)| !is_value);
        let short = |(word, _): (&str, bool)| match self.whole.contains('#') {
            true => word.to_owned(),
            false => words(word).swap_remove(0),
        };
        subjects.map(short).collect()
    }

    /// Its function's words, or with `is_longer` those but for each one.
    pub fn near_keys(&self, is_longer: bool) -> Vec<String> {
        let words = words(self.function());
        let without = |at: usize| words[..at].concat() + &words[at + 1..].concat();
        match is_longer {
            true => (0..words.len()).map(without).unique().collect(),
            false => vec![words.concat()],
        }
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
