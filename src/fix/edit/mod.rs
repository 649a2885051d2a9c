//! A fix as an edit to the source.

mod attribute;
mod narrowing;
mod spot;

use std::ops::Range;

pub use attribute::{Attribute, Setting, removal, spell};
pub use narrowing::Narrowing;
pub use spot::Spot;

use crate::model::SourceEdit;
use crate::util::diff;

/// Replaces `bytes` with `new`, as an edit of whole lines with the file's line ends. `None` if they are not UTF-8.
fn replace(path: &str, text: &[u8], bytes: Range<usize>, new: &str) -> Option<SourceEdit> {
    let (before, after) = (text.get(..bytes.start)?, text.get(bytes.end..)?);
    let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
    let end = bytes.end + memchr::memchr2(b'\r', b'\n', after).unwrap_or(after.len());
    let part = |range: Range<usize>| str::from_utf8(&text[range]).ok();
    let new = match text.get(end) {
        Some(b'\r') => &new.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => new,
    };
    Some(SourceEdit {
        path: path.to_owned(),
        line: memchr::memchr_iter(b'\n', before).count() as u32 + 1,
        old: part(start..end)?.to_owned(),
        new: [part(start..bytes.start)?, new, part(bytes.end..end)?].concat(),
    })
}

/// A unified diff for `git apply` or `patch -p1`. There is none where the lines that it
/// shows are not UTF-8.
pub fn patch(text: &[u8], edit: &SourceEdit) -> Option<String> {
    let edited = edit.apply(text)?;
    let (old, new) = (
        String::from_utf8_lossy(text),
        String::from_utf8_lossy(&edited),
    );
    let patch = diff::patch(&edit.path, Some(&old), &new);
    Some(patch).filter(|patch| {
        str::from_utf8(text).is_ok() || !patch.contains(char::REPLACEMENT_CHARACTER)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_line_ends_and_refuses_a_changed_file() {
        let text = b"// \xe9\r\nvoid k(\r\n";
        let edit = replace("k.cu", text, 11..11, "A ").unwrap();
        assert_eq!(
            (edit.line, &*edit.old, &*edit.new),
            (2, "void k(", "void A k(")
        );
        assert_eq!(edit.apply(text).unwrap(), b"// \xe9\r\nvoid A k(\r\n");
        assert_eq!(patch(text, &edit), None);
        assert_eq!(edit.apply(b"\nvoid k(int\n"), None);
    }
}
