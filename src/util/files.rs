//! Reading and writing whole text files.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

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

/// Replaces a user's file in one step, so that a kill or a full disk leaves the old one whole.
pub fn write_atomically(path: &Path, text: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        // Through a symbolic link, not over it.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        replace(&path, 0o666, |draft| {
            if let Ok(old) = std::fs::metadata(&path) {
                draft.set_permissions(old.permissions())?;
            }
            draft.write_all(text.as_ref())?;
            draft.sync_all()
        })
    };
    write().with_context(|| format!("cannot write {}, which is left as it was", path.display()))
}

/// The same for a file of our own that other runs may be reading. Its folder must exist.
pub fn write_own(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    replace(path, mode, |draft| draft.write_all(bytes))
}

fn replace(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    let mut draft = tempfile::Builder::new()
        .prefix(".regguard-")
        .make_in(folder, |path| options.open(path))?;
    fill(draft.as_file_mut())?;
    // Closed first: a script cannot be run while it is open for writing.
    Ok(draft.into_temp_path().persist(path)?)
}

pub fn buffered(
    sink: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, sink);
    write(&mut out)?;
    out.flush()
}

/// Where toolkits and whatever else outlasts a run are kept. It may not exist yet.
pub fn cache_dir() -> Result<PathBuf> {
    let variable = |name| {
        Some(PathBuf::from(
            std::env::var_os(name).filter(|v| !v.is_empty())?,
        ))
    };
    let dir = variable("REGGUARD_CACHE_DIR")
        .or_else(|| {
            let caches = variable("XDG_CACHE_HOME")
                .or_else(|| variable("LOCALAPPDATA"))
                .or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
            Some(caches.join("regguard"))
        })
        .context("there is no home folder to keep a cache in; set REGGUARD_CACHE_DIR")?;
    Ok(std::path::absolute(dir)?)
}

/// Makes processes that rewrite this file take turns, until the result is dropped. The lock is on a
/// folder that is sure to exist: `root` if it holds the file, or else the file's own.
/// It is `None` where folders cannot be locked, as on Windows.
pub fn lock_folder_above(path: &Path, root: &Path) -> Option<File> {
    let path = std::path::absolute(path).ok()?;
    let folder = if path.starts_with(root) {
        root
    } else {
        path.parent()?
    };
    File::open(folder)
        .ok()
        .filter(|folder| folder.lock().is_ok())
}

/// The path as reports spell it, if it is under the root.
pub fn from_root(root: &Path, path: &Path) -> Option<String> {
    let parts = path.strip_prefix(root).ok()?.iter();
    let parts: Option<Vec<&str>> = parts.map(|part| part.to_str()).collect();
    Some(parts?.join("/"))
}

/// Where a path leads, through links and `..`, even if its end does not exist yet.
pub fn real(path: &Path) -> PathBuf {
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    let mut real = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_default().components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            let dangling = || Some(real.with_file_name("").join(real.read_link().ok()?));
            real = real.canonicalize().ok().or_else(dangling).unwrap_or(real);
        }
    }
    real
}

/// As [`real`], but the file itself may be a link.
pub fn real_but_last(path: &Path) -> PathBuf {
    real(path.parent().unwrap_or(path)).join(path.file_name().unwrap_or_default())
}

/// Makes `path` hold `content`, in one step, since other runs may be using it.
pub fn ensure_file(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let content = content.as_ref();
    if std::fs::read(path).is_ok_and(|known| known == content) {
        return Ok(());
    }
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mode = if content.starts_with(b"#!") {
        0o755
    } else {
        0o644
    };
    write_own(path, content, mode)
}

/// A hash of a plain file's content.
pub fn hash(path: &Path) -> Option<u64> {
    let mut file = path.is_file().then(|| File::open(path).ok())??;
    let (mut hasher, mut chunk) = (xxhash_rust::xxh3::Xxh3Default::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut chunk).ok()? {
            0 => return Some(hasher.digest()),
            count => hasher.update(&chunk[..count]),
        }
    }
}

/// Whether it is text. A binary has a zero among its first bytes.
pub fn is_script(path: &Path) -> bool {
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(16).read_to_end(&mut start))
        .is_ok()
        && !start.contains(&0)
}

/// The files and folders below `root` that git does not ignore, but for hidden ones.
pub fn unignored(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::Walk::new(root).flatten();
    entries.map(ignore::DirEntry::into_path)
}

/// Whether a file was written or removed after this time, whatever it now holds.
pub fn is_changed_since(path: &Path, time: SystemTime) -> bool {
    let Ok(facts) = path.symlink_metadata() else {
        return true;
    };
    changed(&facts).or(facts.modified().ok()) > Some(time)
}

/// What a folder holds, or nothing if it cannot be read.
pub fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    all.map(|entry| entry.path())
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub fn is_written(metadata: &Metadata, since: SystemTime) -> bool {
    let is_after = |time: SystemTime| {
        let whole_seconds = (time.duration_since(UNIX_EPOCH)).is_ok_and(|t| t.subsec_nanos() == 0);
        // Some file systems keep whole seconds. The others take a clock that lags by a tick.
        let lag = Duration::from_millis(if whole_seconds { 1000 } else { 4 });
        time.checked_add(lag).is_none_or(|time| time >= since)
    };
    metadata.modified().is_ok_and(is_after) && changed(metadata).is_none_or(is_after)
}

/// The file's ctime, which unlike its mtime cannot have been set to the future.
#[cfg(unix)]
pub fn changed(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let seconds = metadata.ctime().try_into().ok()?;
    UNIX_EPOCH.checked_add(Duration::new(
        seconds,
        metadata.ctime_nsec().try_into().ok()?,
    ))
}

#[cfg(not(unix))]
pub fn changed(_: &Metadata) -> Option<SystemTime> {
    None
}
