//! The stack's contents, and which parts of it code out of sight can write to.

use std::ops::Range;

use super::value::{Span, UNKNOWN, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Frame {
    end: i32,
    /// From here to `end`, a pointer has left the code that is being followed.
    exposed: i32,
}

#[derive(Clone, Debug)]
pub struct Stack {
    /// Aligned words by offset, sorted. One that is absent is unknown.
    words: Vec<(i32, Value)>,
    /// The outermost comes first.
    frames: Vec<Frame>,
}

impl Stack {
    pub fn new() -> Self {
        Self {
            words: Vec::new(),
            frames: vec![Frame {
                end: i32::MAX,
                exposed: i32::MAX,
            }],
        }
    }

    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn enter(&mut self, end: i32) {
        self.frames.push(Frame { end, exposed: end });
    }

    pub fn leave(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.words.retain(|word| word.0 >= frame.end);
        }
    }

    fn word(&self, offset: i32) -> Option<Value> {
        Some(
            self.words[self
                .words
                .binary_search_by_key(&offset, |word| word.0)
                .ok()?]
            .1,
        )
    }

    pub fn load(&self, offset: i32, size: usize) -> Value {
        let word = |at: i32| self.word(at).unwrap_or_else(|| Value::named(at));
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
        if start != 0
            || self
                .frames
                .iter()
                .any(|f| f.exposed < offset + 8 && offset < f.end)
        {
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

    pub fn extent(&self, span: Span) -> Range<i32> {
        let frame = self.frames.iter().rev().find(|frame| frame.end > span.high);
        span.low..frame.map_or(i32::MAX, |frame| frame.end)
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
        let indices = self.overlapping(&range);
        if indices.is_empty() || range.is_empty() {
            return;
        }
        for (base, value) in &mut self.words[indices] {
            let start = range.start.max(*base) - *base;
            let size = range.end.min(*base + 8) - *base - start;
            *value = match value.span() {
                Some(span) => Value::Within(span),
                None => value.with(start as usize, size as usize, UNKNOWN),
            };
        }
        self.words.retain(|word| word.1 != UNKNOWN);
    }

    /// Code out of sight ran, or something was stored through an unknown pointer.
    pub fn forget_exposed(&mut self) {
        for index in 0..self.frames.len() {
            self.forget(self.frames[index].exposed..self.frames[index].end);
        }
    }

    /// A pointer left the code that is being followed, and with it every pointer that it leads to.
    pub fn expose(&mut self, span: Option<Span>) {
        let mut pending = Vec::from_iter(span);
        while let Some(span) = pending.pop() {
            let mut start = i32::MIN;
            for index in (0..self.frames.len()).rev() {
                let Frame { end, exposed } = self.frames[index];
                let low = span.low.max(start);
                if span.high >= start && low < exposed {
                    self.frames[index].exposed = low;
                    pending.extend(self.pointers(low..exposed));
                }
                start = end;
            }
        }
    }

    /// The words of both stacks, side by side.
    pub fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (i32, Value, Value)> + 'a {
        let (mut ours, mut theirs) = (self.words.iter().peekable(), other.words.iter().peekable());
        std::iter::from_fn(move || {
            let offset = ours
                .peek()
                .into_iter()
                .chain(theirs.peek())
                .map(|word| word.0)
                .min()?;
            let a = ours
                .next_if(|word| word.0 == offset)
                .map_or(UNKNOWN, |word| word.1);
            let b = theirs
                .next_if(|word| word.0 == offset)
                .map_or(UNKNOWN, |word| word.1);
            Some((offset, a, b))
        })
    }

    /// Joins each pair of words with `join`. Returns whether more of the stack is exposed.
    pub fn join(&mut self, other: &Self, mut join: impl FnMut(Value, Value) -> Value) -> bool {
        let mut words = Vec::with_capacity(self.words.len());
        let joined = self.pairs(other).map(|(offset, a, b)| (offset, join(a, b)));
        words.extend(joined.filter(|word| word.1 != UNKNOWN));
        self.words = words;
        let mut changed = false;
        for (ours, theirs) in self.frames.iter_mut().zip(&other.frames) {
            changed |= theirs.exposed < ours.exposed;
            ours.exposed = ours.exposed.min(theirs.exposed);
        }
        changed
    }
}
