//! Fat binaries: a 16-byte header, then one entry for each target.
//!
//! NVIDIA does not document the layout. An entry's header, as nvcc 12.0 to 13.4 write it:
//!
//! | Offset | Field |
//! |---|---|
//! | 0 | kind, u16 |
//! | 2 | version, u16 |
//! | 4 | length of the header, u32; in a group, the offset in the group's plain bytes |
//! | 8 | length of the padded payload, u64 |
//! | 16 | compressed length, u32 |
//! | 40 | flags, u64 |
//! | 56 | plain length, u64 |
//! | 64 | a group's count of members, u32, and from 72 their headers |

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::window::{Window, room, slice, u16_at, u32_at, u64_at};
use super::{Cubin, Reader};

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_LEN: u64 = 16;
const ENTRY_LEN: u64 = 64;
const MAX_ENTRY_LEN: u64 = 1 << 20;

const CUBIN: u16 = 2;
/// Entries compressed together by `--concat`.
const GROUP: u16 = 0x100;
const LTO_IR: u16 = 8;
// The driver compiles these two.
const PTX: u16 = 1;
const TILE_IR: u16 = 0x80;

const LZ4: u64 = 0x2000;
pub const ZSTD: u64 = 0x8000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

impl Reader {
    /// Returns the length of the fat binary that `file` starts with.
    pub(super) fn read_fatbin(&mut self, mut file: Window) -> Result<u64> {
        let head = file.head()?;
        ensure!(
            head.starts_with(&MAGIC),
            "a part of its GPU code is no fat binary"
        );
        let version = u16_at(&head, 4)?;
        ensure!(
            version == 1 && u64::from(u16_at(&head, 6)?) == HEADER_LEN,
            "a fat binary has an unknown layout (version {version})"
        );
        let len = u64_at(&head, 8)?;
        self.read_entries(file.part(HEADER_LEN, len)?)?;
        Ok(HEADER_LEN + len)
    }

    fn read_entries(&mut self, mut fatbin: Window) -> Result<()> {
        let mut buffer = Vec::new();
        let (mut offset, mut kinds) = (0, Vec::new());
        while offset < fatbin.len() {
            let header_len = u32_at(fatbin.load(offset, ENTRY_LEN, &mut buffer)?, 4)?.into();
            ensure!(
                (ENTRY_LEN..=MAX_ENTRY_LEN).contains(&header_len),
                "a fat binary's entry has a header of {header_len} bytes"
            );
            let header = fatbin.load(offset, header_len, &mut buffer)?;
            let len = u64_at(header, 8)?;
            let payload = fatbin.part(offset + header_len, len)?;
            let members = members(header)?;
            kinds.extend(members.iter().map(|(kind, _)| *kind));
            if members.iter().any(|(kind, _)| *kind == CUBIN) {
                let cubins = self.unpack(header, payload, &members)?;
                self.contents.cubins.extend(cubins);
            }
            offset += header_len + len;
        }
        self.contents.has_lto |= kinds.contains(&LTO_IR);
        match (kinds.contains(&CUBIN), kinds.contains(&LTO_IR)) {
            (true, _) => {}
            (false, true) => self.contents.add_ir(fatbin.load_all(&mut self.stored)?),
            (false, false) if kinds.is_empty() => {}
            (false, false) => {
                let ptx = fatbin.load_all(&mut self.stored)?;
                self.contents.ptx_only.push(xxhash_rust::xxh3::xxh3_64(ptx));
            }
        }
        Ok(())
    }

    fn unpack(
        &mut self,
        header: &[u8],
        mut payload: Window,
        members: &[(u16, &[u8])],
    ) -> Result<Vec<Arc<Cubin>>> {
        let compression = u64_at(header, 40)? & (LZ4 | ZSTD);
        let (stored_len, plain_len) = match compression {
            0 => (payload.len(), payload.len()),
            _ => (u32_at(header, 16)?.into(), u64_at(header, 56)?),
        };
        self.spend(plain_len)?;
        let stored = payload.load(0, stored_len, &mut self.stored)?;
        let key = xxh3_128_with_seed(stored, xxh3_64(header));
        if let Some(cubins) = self.entries.get(&key) {
            return Ok(cubins.clone());
        }
        let plain = match compression {
            0 => stored,
            _ => decompress(compression, stored, plain_len, &mut self.plain)?,
        };
        let mut cubins = Vec::new();
        for (_, member) in members.iter().filter(|(kind, _)| *kind == CUBIN) {
            let bytes = match u16_at(header, 0)? {
                GROUP => slice(plain, u32_at(member, 4)?.into(), u64_at(member, 8)?)?,
                _ => plain,
            };
            ensure!(
                super::cubin::is_cubin(bytes),
                "a fat binary's entry is damaged, or compressed in an unknown way"
            );
            let family_specific = u64_at(member, 40)? & FAMILY_SPECIFIC != 0;
            cubins.push(Cubin::parse(bytes, family_specific, self.keeps_relocatable)?.into());
        }
        self.entries.insert(key, cubins.clone());
        Ok(cubins)
    }
}

/// The kind and the header of each thing in an entry: a group's members, or else the entry itself.
fn members(header: &[u8]) -> Result<Vec<(u16, &[u8])>> {
    let headers = match u16_at(header, 0)? {
        GROUP => group_members(header)?,
        _ => vec![header],
    };
    let with_kind = |member| match u16_at(member, 0)? {
        kind @ (CUBIN | LTO_IR | PTX | TILE_IR) => Ok((kind, member)),
        kind => bail!("a fat binary has an entry of unknown kind {kind:#x}"),
    };
    headers.into_iter().map(with_kind).collect()
}

/// A member's header does not state its own length, and names and options may trail it. The
/// next one is the first with the group's version that starts where this one's payload ends.
fn group_members(header: &[u8]) -> Result<Vec<&[u8]>> {
    let version = u16_at(header, 2)?;
    let mut members = Vec::new();
    let (mut position, mut end) = (72, 0_u64);
    for _ in 0..u32_at(header, 64)? {
        let follows = |at: &usize| {
            u16_at(header, at + 2).is_ok_and(|found| found == version)
                && u32_at(header, at + 4).is_ok_and(|offset| u64::from(offset) == end)
        };
        let start = (position..header.len()).step_by(8).find(follows);
        let start = start.context("a --concat group has an unknown layout")?;
        let member = &header[start..];
        end = end.saturating_add(u64_at(member, 8)?);
        position = start + ENTRY_LEN as usize;
        members.push(member);
    }
    let plain_len = u64_at(header, 56)?;
    ensure!(
        !members.is_empty() && (plain_len == 0 || plain_len == end),
        "a --concat group's members do not add up to its size"
    );
    Ok(members)
}

pub fn decompress<'a>(
    compression: u64,
    stored: &[u8],
    len: u64,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    // What each format can reach at best: a length byte of LZ4, a run block of zstd.
    let best_ratio = if compression == LZ4 { 255 } else { 1 << 15 };
    ensure!(
        len <= stored.len() as u64 * best_ratio,
        "{} compressed bytes cannot unpack to the stated {len}",
        stored.len()
    );
    let plain = room(buffer, len)?;
    let written = match compression {
        LZ4 => {
            lz4_flex::block::decompress_into(stored, plain).context("its LZ4 data is damaged")?
        }
        _ => zstd_safe::decompress(plain, stored)
            .map_err(|code| anyhow!(zstd_safe::get_error_name(code)))
            .context("its zstd data is damaged")?,
    };
    ensure!(
        written == plain.len(),
        "its code unpacks to {written} bytes, not the stated {len}"
    );
    Ok(plain)
}
