//! A file's changed lines, any of which can be taken back.

use std::ops::Range;

use similar::{Algorithm, DiffOp};

/// Edits with more unchanged lines between them are in different hunks, as git shows them.
const HUNK_GAP: usize = 6;

/// Lines, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub struct FileDiff {
    old: Vec<Vec<u8>>,
    new: Vec<Vec<u8>>,
    pub edits: Vec<Edit>,
}

impl FileDiff {
    pub fn new(old: &[u8], new: &[u8]) -> Self {
        // A checkout may have other line ends than the commit, and a last line none.
        let ended = |line: &[u8]| [line.trim_ascii_end(), b"\n"].concat();
        let [old, new] = [old, new]
            .map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n').map(ended)));
        let mut edits = Vec::new();
        for op in similar::capture_diff_slices(Algorithm::Patience, &old, &new) {
            let (old, new) = (op.old_range(), op.new_range());
            match op {
                DiffOp::Equal { .. } => {}
                _ if old.len() == new.len() => edits.extend(old.zip(new).map(|(old, new)| Edit {
                    old: old..old + 1,
                    new: new..new + 1,
                })),
                _ => edits.push(Edit { old, new }),
            }
        }
        // The diff does not always give an insertion's place in the old text, or a deletion's in the new.
        let mut ends = [0, 0];
        for edit in &mut edits {
            let gap = if edit.new.is_empty() {
                edit.old.start - ends[0]
            } else {
                edit.new.start - ends[1]
            };
            let [old, new] = ends.map(|end| end + gap);
            *edit = Edit {
                old: old..old + edit.old.len(),
                new: new..new + edit.new.len(),
            };
            ends = [edit.old.end, edit.new.end];
        }
        Self { old, new, edits }
    }

    /// The new lines with some edits taken back, each with the edit that it is part of.
    pub fn lines(&self, is_reverted: impl Fn(usize) -> bool) -> Vec<(&[u8], Option<usize>)> {
        let (mut all, mut at) = (Vec::new(), 0);
        for (nth, edit) in self.edits.iter().enumerate() {
            all.extend(
                self.new[at..edit.new.start]
                    .iter()
                    .map(|line| (&line[..], None)),
            );
            let own = if is_reverted(nth) {
                &self.old[edit.old.clone()]
            } else {
                &self.new[edit.new.clone()]
            };
            all.extend(own.iter().map(|line| (&line[..], Some(nth))));
            at = edit.new.end;
        }
        all.extend(self.new[at..].iter().map(|line| (&line[..], None)));
        all
    }

    pub fn text(&self, is_reverted: impl Fn(usize) -> bool) -> Vec<u8> {
        Vec::from_iter(
            self.lines(is_reverted)
                .into_iter()
                .flat_map(|(line, _)| line)
                .copied(),
        )
    }

    /// Both sides of an edit.
    pub fn text_of(&self, nth: usize) -> String {
        let Edit { old, new } = self.edits[nth].clone();
        String::from_utf8_lossy(&[self.old[old].concat(), self.new[new].concat()].concat())
            .into_owned()
    }

    /// Whether two edits, in their order, are in one hunk.
    pub fn are_near(&self, first: usize, second: usize) -> bool {
        self.edits[second].new.start - self.edits[first].new.end <= HUNK_GAP
    }

    /// The first and the last line of the new file that these edits span, counted from 1.
    pub fn span(&self, first: usize, last: usize) -> [u32; 2] {
        let line = (self.edits[first].new.start + 1).min(self.new.len().max(1));
        [line, self.edits[last].new.end.max(line)].map(|line| line as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::arbitrary::config())]

        #[test]
        fn taking_back_all_edits_gives_the_old_text(old in "([abc]\n){0,12}", new in "([abc]\n){0,12}") {
            let diff = FileDiff::new(old.as_bytes(), new.replace('\n', "\r\n").as_bytes());
            proptest::prop_assert_eq!([diff.text(|_| true), diff.text(|_| false)], [old.into_bytes(), new.into_bytes()]);
        }
    }
}
