//! clang's offload bundles, in which HIP keeps its code: one for each source, with an entry for each target.
//!
//! A plain one is [`PLAIN`], a count, and for each entry its offset, its length, and its id after the
//! id's length, all u64. A compressed one is [`COMPRESSED`], its version and method (u16), the stored
//! length (not in version 1), the plain length, a hash (u64) and the data. From version 3 the lengths
//! are u64, and before that u32.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;

use super::window::{Window, room, u16_at, u32_at, u64_at};
use super::{Reader, code_object, fatbin};

/// It also starts the names of the sections in which a `-fgpu-rdc` object keeps its IR.
pub const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// PE cuts a name to eight bytes.
pub const SECTIONS: [&[u8]; 2] = [b".hip_fatbin", b".hip_fat"];

const FOREIGN: &str = "a clang offload bundle with no code for a known GPU, such as one of SPIR-V";

const ZLIB: u16 = 0;
const ZSTD: u16 = 1;

pub fn is_bundle(head: &[u8]) -> bool {
    // Text may start with those four letters, but holds no zeros.
    head.starts_with(PLAIN) || head.starts_with(COMPRESSED) && head.get(5) == Some(&0)
}

impl Reader {
    /// Returns the stored length of the bundle that `file` starts with.
    pub(super) fn read_bundle(&mut self, mut file: Window) -> Result<u64> {
        match file.head()? {
            head if head.starts_with(COMPRESSED) => self.read_compressed(&head, file),
            _ => self.read_plain(file),
        }
    }

    fn read_plain(&mut self, mut bundle: Window) -> Result<u64> {
        let mut buffer = Vec::new();
        let mut at = PLAIN.len() as u64 + 8;
        let header = bundle.load(0, at, &mut buffer)?;
        ensure!(header.starts_with(PLAIN), "it is no offload bundle");
        let (mut end, mut has_code, mut has_other) = (at, false, false);
        for _ in 0..u64_at(header, PLAIN.len())? {
            let entry = bundle.load(at, 24, &mut buffer)?;
            let (offset, len, id_len) = (u64_at(entry, 0)?, u64_at(entry, 8)?, u64_at(entry, 16)?);
            let id = bundle.load(at + 24, id_len, &mut buffer)?;
            at += 24 + id_len;
            self.spend(len)?;
            let image = bundle.load(offset, len, &mut self.stored)?;
            end = end.max(at).max(offset + len);
            if code_object::is_code_object(image) {
                self.contents.add_code_object(image, false)?;
                has_code = true;
            } else if image.starts_with(b"BC\xc0\xde") && !id.starts_with(b"host-") {
                self.contents.add_ir(image);
            } else if memchr::memmem::find(id, b"-gfx").is_some() {
                bail!(
                    "the code for {} is damaged",
                    String::from_utf8_lossy(&id[..id.len().min(80)])
                );
            } else {
                has_other |= !id.starts_with(b"host-");
            }
        }
        // Beside machine code, SPIR-V is a fallback, as PTX is.
        if has_other && !has_code {
            self.contents.foreign = Some(FOREIGN);
        }
        Ok(end)
    }

    fn read_compressed(&mut self, head: &[u8], mut rest: Window) -> Result<u64> {
        let (start, stored_len, plain_len) = match u16_at(head, 4)? {
            1 => (20, rest.len(), u32_at(head, 8)?.into()),
            2 => (24, u32_at(head, 8)?.into(), u32_at(head, 12)?.into()),
            3 => (32, u64_at(head, 8)?, u64_at(head, 16)?),
            version => {
                bail!("a compressed offload bundle has an unknown layout (version {version})")
            }
        };
        self.spend(plain_len)?;
        let mut buffer = std::mem::take(&mut self.plain);
        let stored = rest.load(start, stored_len.saturating_sub(start), &mut self.stored)?;
        let (plain, used) = match u16_at(head, 6)? {
            ZSTD => {
                let used = zstd_safe::find_frame_compressed_size(stored)
                    .ok()
                    .context("its zstd data is damaged")?;
                (
                    fatbin::decompress(fatbin::ZSTD, &stored[..used], plain_len, &mut buffer)?,
                    used as u64,
                )
            }
            ZLIB => {
                let (mut decoder, plain) =
                    (ZlibDecoder::new(stored), room(&mut buffer, plain_len)?);
                // Reading on to the end also verifies the checksum.
                let is_whole =
                    decoder.read_exact(plain).is_ok() && matches!(decoder.read(&mut [0]), Ok(0));
                ensure!(is_whole, "its zlib data is damaged");
                (&*plain, decoder.total_in())
            }
            method => bail!("an offload bundle is compressed in an unknown way (method {method})"),
        };
        self.read_plain(Window::whole(&mut Cursor::new(plain))?)?;
        self.plain = buffer;
        Ok(start + used)
    }
}
