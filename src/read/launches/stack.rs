//! The stack's contents, and which parts of it code out of sight can write to.
//!
//! Machine code does not say where a variable ends. So a call that gets a stack address may write
//! from any exposed address to the end of that frame. Other calls and stores can only use a pointer
//! that was kept from earlier, and are taken to stop at the next variable whose address is known.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;

use super::value::{Span, UNKNOWN, Value};

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Aligned words by offset, sorted. One that is absent is unknown.
    words: Vec<(i32, Value)>,
    /// Where the frame of each followed call ends, outermost first.
    frames: Vec<i32>,
    /// The pointers that have left the code that is being followed, sorted.
    exposed: Vec<Span>,
    /// One of them has left since the last call out of sight.
    newly_exposed: bool,
    /// The addresses that a function has stored or passed on of its own frame, sorted.
    variables: Vec<i32>,
}

/// Adds to a sorted list. Returns whether the item is new.
fn insert<T: Ord>(list: &mut Vec<T>, item: T) -> bool {
    list.binary_search(&item)
        .map_err(|index| list.insert(index, item))
        .is_err()
}

impl Stack {
    /// The number of things that it holds.
    pub fn len(&self) -> usize {
        self.words.len() + self.exposed.len() + self.variables.len() / 4
    }

    pub fn enter(&mut self, end: i32) {
        self.frames.push(end);
    }

    pub fn leave(&mut self) {
        if let Some(end) = self.frames.pop() {
            self.words.retain(|word| word.0 >= end);
            self.exposed.retain(|span| span.high >= end);
            self.variables.retain(|&start| start >= end);
        }
    }

    pub fn note_variable(&mut self, address: Value) {
        if let Value::Stack(start) = address
            && self.frames.last().is_none_or(|&end| start < end)
        {
            insert(&mut self.variables, start);
        }
    }

    pub fn load(&self, offset: i32, size: usize) -> Value {
        let word = |at: i32| match self.words.binary_search_by_key(&at, |word| word.0) {
            Ok(index) if self.words[index].1 != UNKNOWN => self.words[index].1,
            _ => Value::named(at),
        };
        let (base, start) = (offset & !7, (offset & 7) as usize);
        let first = size.min(8 - start);
        let value = word(base).part(start, first);
        if first == size {
            value
        } else {
            value.with(first, size - first, word(base + 8))
        }
    }

    pub fn store(&mut self, offset: i32, size: usize, value: Value) {
        let (base, start) = (offset & !7, (offset & 7) as usize);
        self.note_variable(value);
        let is_exposed = || {
            self.exposed
                .iter()
                .any(|&span| self.reach(span).contains(&offset))
        };
        if value.span().is_some() && (start != 0 || is_exposed()) {
            self.expose(value.span());
        }
        let first = size.min(8 - start);
        self.update(base, start, first, value);
        if first < size {
            self.update(base + 8, 0, size - first, value.part(first, size - first));
        }
    }

    fn update(&mut self, base: i32, start: usize, size: usize, value: Value) {
        match self.words.binary_search_by_key(&base, |word| word.0) {
            Ok(index) => self.words[index].1 = self.words[index].1.with(start, size, value),
            Err(index) => self
                .words
                .insert(index, (base, UNKNOWN.with(start, size, value))),
        }
    }

    /// All that a pointer may lead to.
    pub fn extent(&self, span: Span) -> Range<i32> {
        let end = self.frames.iter().rev().find(|&&end| end > span.high);
        span.low..end.copied().unwrap_or(i32::MAX)
    }

    /// What an exposed pointer leads to at present.
    fn reach(&self, span: Span) -> Range<i32> {
        let extent = self.extent(span);
        match self
            .variables
            .get(self.variables.partition_point(|&start| start <= span.high))
        {
            Some(&next) if !self.newly_exposed => extent.start..extent.end.min(next),
            _ => extent,
        }
    }

    fn overlapping(&self, range: &Range<i32>) -> Range<usize> {
        let first = self.words.partition_point(|word| word.0 + 8 <= range.start);
        first
            ..self
                .words
                .partition_point(|word| word.0 < range.end)
                .max(first)
    }

    /// The stack addresses that are stored in a range.
    pub fn pointers(&self, range: Range<i32>) -> impl Iterator<Item = Span> {
        self.words[self.overlapping(&range)]
            .iter()
            .filter_map(|word| word.1.span())
    }

    /// Anything in the range may have been overwritten, or not.
    pub fn forget(&mut self, range: Range<i32>) {
        if range.is_empty() {
            return;
        }
        let indices = self.overlapping(&range);
        for (base, value) in &mut self.words[indices] {
            let start = range.start.max(*base) - *base;
            let size = range.end.min(*base + 8) - *base - start;
            *value = match value.span() {
                Some(span) => Value::Within(span),
                None => value.with(start as usize, size as usize, UNKNOWN),
            };
        }
    }

    /// Something was stored through an unknown pointer.
    pub fn forget_exposed(&mut self) {
        let mut done = i32::MIN;
        for index in 0..self.exposed.len() {
            let reach = self.reach(self.exposed[index]);
            self.forget(reach.start.max(done)..reach.end);
            done = done.max(reach.end);
        }
    }

    /// Code out of sight ran.
    pub fn after_call(&mut self) {
        self.forget_exposed();
        self.newly_exposed = false;
    }

    /// A pointer left the code that is being followed, and with it every pointer that it leads to.
    pub fn expose(&mut self, span: Option<Span>) {
        let Some(span) = span else { return };
        self.newly_exposed = true;
        let mut pending = BTreeSet::from([span]);
        let mut searched: Vec<Range<i32>> = Vec::new();
        while let Some(span) = pending.pop_first() {
            insert(&mut self.exposed, span);
            let extent = self.extent(span);
            if !searched
                .iter()
                .any(|done| done.start <= extent.start && extent.end <= done.end)
            {
                pending.extend(self.pointers(extent.clone()));
                searched.push(extent);
            }
        }
    }

    /// The words of both stacks, side by side.
    pub fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (i32, Value, Value)> + 'a {
        let merged = (self.words.iter()).merge_join_by(&other.words, |a, b| a.0.cmp(&b.0));
        merged.map(|words| match words {
            Both(a, b) => (a.0, a.1, b.1),
            Left(a) => (a.0, a.1, UNKNOWN),
            Right(b) => (b.0, UNKNOWN, b.1),
        })
    }

    /// Joins each pair of words with `join`. Returns whether more of the stack is exposed.
    pub fn join(&mut self, other: &Self, mut join: impl FnMut(Value, Value) -> Value) -> bool {
        let mut words = Vec::with_capacity(self.words.len());
        let joined = self.pairs(other).map(|(offset, a, b)| (offset, join(a, b)));
        words.extend(joined.filter(|word| word.1 != UNKNOWN));
        self.words = words;
        let mut changed = other.newly_exposed && !self.newly_exposed;
        self.newly_exposed |= other.newly_exposed;
        for &span in &other.exposed {
            changed |= insert(&mut self.exposed, span);
        }
        for &start in &other.variables {
            insert(&mut self.variables, start);
        }
        changed
    }
}
