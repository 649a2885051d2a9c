//! Finds which of many patterns match a row, without trying each.
//!
//! One pass over a name finds the pieces of text that any pattern needs. A tree of pieces then
//! leads to the patterns that have all of theirs, and only those are tried.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use anyhow::Result;
use foldhash::HashMap;

use super::pattern::{Pattern, Spellings};
use crate::model::Function;

#[derive(Clone, Debug, Default)]
pub struct Index {
    patterns: Vec<Arc<Pattern>>,
    /// The patterns that match a text by being equal to it.
    exact: HashMap<Vec<u8>, Vec<usize>>,
    pieces: Option<AhoCorasick>,
    /// From a node, by a piece's number, to the next node. Numbers rise along each path.
    edges: HashMap<(usize, usize), usize>,
    /// For each node, the patterns that need just the pieces on the way to it.
    nodes: Vec<Vec<usize>>,
    /// Prefixes of the patterns that hold a parameter list. Only a name with such a prefix is demangled to
    /// its full signature. None is a prefix of another.
    signed_starts: BTreeSet<String>,
}

impl Index {
    pub fn new(patterns: Vec<Arc<Pattern>>) -> Result<Self> {
        let mut index = Self {
            nodes: vec![Vec::new()],
            ..Self::default()
        };
        let (mut pieces, mut numbers) = (Vec::new(), HashMap::default());
        for (place, pattern) in patterns.iter().enumerate() {
            let texts = [pattern.text().as_bytes()]
                .into_iter()
                .chain(pattern.literal());
            for text in BTreeSet::from_iter(texts) {
                index.exact.entry(text.to_vec()).or_default().push(place);
            }
            for needed in pattern.needs.iter().filter(|_| pattern.literal().is_none()) {
                let path = needed.iter().map(|piece| {
                    *numbers.entry(piece).or_insert_with(|| {
                        pieces.push(piece);
                        pieces.len() - 1
                    })
                });
                index.add(path.collect(), place);
            }
        }
        // A DFA, which is the default for a few pieces, takes hundreds of times their size.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::ContiguousNFA));
        index.pieces = (!pieces.is_empty())
            .then(|| builder.build(pieces))
            .transpose()?;
        for start in BTreeSet::from_iter(patterns.iter().filter_map(|one| one.signed_start())) {
            if !index.may_be_signed(start) {
                index.signed_starts.insert(start.to_owned());
            }
        }
        Ok(Self { patterns, ..index })
    }

    fn add(&mut self, path: BTreeSet<usize>, place: usize) {
        let mut node = 0;
        for piece in path {
            node = *self.edges.entry((node, piece)).or_insert_with(|| {
                self.nodes.push(Vec::new());
                self.nodes.len() - 1
            });
        }
        self.nodes[node].push(place);
    }

    /// The places of the patterns that match, in order.
    pub fn matching(&self, row: &Function) -> Vec<usize> {
        if self.patterns.is_empty() {
            return Vec::new();
        }
        let row = Spellings::of(row);
        let signature = self.may_be_signed(row.name).then(|| row.signature());
        let (mut places, mut pieces) = (Vec::new(), Vec::new());
        for text in row.at_hand().chain(signature.flatten()) {
            places.extend(self.exact.get(text.as_bytes()).into_iter().flatten());
            let found = self
                .pieces
                .iter()
                .flat_map(|all| all.find_overlapping_iter(text));
            pieces.extend(found.map(|piece| piece.pattern().as_usize()));
        }
        pieces.sort_unstable();
        pieces.dedup();
        let mut reached = vec![(0, &pieces[..])];
        while let Some((node, mut rest)) = reached.pop() {
            places.extend(&self.nodes[node]);
            while let Some(&piece) = rest.split_off_first() {
                reached.extend(self.edges.get(&(node, piece)).map(|&next| (next, rest)));
            }
        }
        places.sort_unstable();
        places.dedup();
        places.retain(|&place: &usize| self.patterns[place].matches_any(&row));
        places
    }

    fn may_be_signed(&self, name: &str) -> bool {
        let mut up_to =
            (self.signed_starts).range::<str, _>((Bound::Unbounded, Bound::Included(name)));
        up_to
            .next_back()
            .is_some_and(|start| name.starts_with(start))
    }
}
