//! What a binary shows of its compile.

use super::Text;

/// What a binary shows of the compile that gave a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MadeFrom {
    /// The source's real path.
    Path(Text),
    /// Its name without folders, as the binary lists it.
    Name { name: Text, binary: Text },
}
