//! Reading and writing whole text files.

use std::io::BufWriter;
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads UTF-8, or UTF-16 with its byte order mark. It stops one byte past `limit`, so that the
/// caller can tell that the text is too long.
pub fn decode(input: impl Read, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    text.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// [`decode`] for a file, or `None` where there is no such file.
pub fn read_text(path: &Path, limit: usize) -> Result<Option<String>> {
    match fs_err::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => Ok(Some(decode(file?, limit)?)),
    }
}

/// Replaces a file in one step, so that a kill or a full disk leaves the old one whole.
pub fn write_atomically(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        // Through a symbolic link, not over it.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .prefix(".regguard-")
            .make_in(folder, |path| std::fs::File::create_new(path))?;
        if let Ok(old) = std::fs::metadata(&path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file_mut().write_all(text.as_ref())?;
        draft.as_file().sync_all()?;
        draft.persist(&path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}, which is left as it was", path.display()))
}

pub fn buffered(
    sink: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, sink);
    write(&mut out)?;
    out.flush()
}
