//! The source files that gave one row.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::Text;

/// A library's kernel can be in every file. So long a list would change, and conflict, all the time.
const MAX_FILES: usize = 8;

/// Sorted paths from the repository's root: all of a row's files, or none where they are not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Files(Box<[Text]>);

impl Files {
    pub fn are_known(&self) -> bool {
        !self.0.is_empty()
    }

    /// The file, if there is just one.
    pub fn only(&self) -> Option<&Text> {
        self.first().filter(|_| self.len() == 1)
    }

    /// The files, if there is more than one.
    pub fn several(&self) -> Option<&[Text]> {
        (self.len() > 1).then_some(self)
    }

    /// The files of two rows that become one.
    pub fn with(&self, other: &Self) -> Self {
        match self.are_known() && other.are_known() {
            true => self.iter().chain(other.iter()).cloned().collect(),
            false => Self::default(),
        }
    }
}

impl Deref for Files {
    type Target = [Text];

    fn deref(&self) -> &[Text] {
        &self.0
    }
}

impl FromIterator<Text> for Files {
    fn from_iter<I: IntoIterator<Item = Text>>(files: I) -> Self {
        let files = BTreeSet::from_iter(files);
        match files.len() {
            ..=MAX_FILES => Self(files.into_iter().collect()),
            _ => Self::default(),
        }
    }
}
