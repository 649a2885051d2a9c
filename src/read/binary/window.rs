//! Bounded access to a part of a file.

use std::io::{self, Read, Seek, SeekFrom, Take};

use anyhow::{Context, Result, ensure};

/// Whatever a binary can be read from.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

/// A range of a source, addressed from zero. Nothing outside it can be read.
pub struct Window<'a> {
    pub reader: Take<&'a mut dyn Source>,
    len: u64,
}

impl<'a> Window<'a> {
    pub fn whole(source: &'a mut dyn Source) -> io::Result<Self> {
        let len = source.seek(SeekFrom::End(0))?;
        source.rewind()?;
        let reader = Read::take(source, len);
        Ok(Self { reader, len })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn part(&mut self, offset: u64, len: u64) -> Result<Window<'_>> {
        ensure!(
            offset.checked_add(len).is_some_and(|end| end <= self.len),
            "it is cut short: {len} bytes are expected at offset {offset}, of {} in all",
            self.len
        );
        self.reader.seek(SeekFrom::Start(offset))?;
        let reader = Read::take(&mut self.reader as &mut dyn Source, len);
        Ok(Window { reader, len })
    }

    pub fn rest(&mut self, offset: u64) -> Result<Window<'_>> {
        self.part(offset, self.len.saturating_sub(offset))
    }

    /// Reads a range into `buffer`, which grows only once the range is known to exist.
    pub fn load<'b>(&mut self, offset: u64, len: u64, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let mut part = self.part(offset, len)?;
        let bytes = room(buffer, len)?;
        part.reader.read_exact(bytes)?;
        Ok(bytes)
    }

    pub fn load_all<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        self.load(0, self.len, buffer)
    }

    /// The first bytes, enough to tell a format by.
    pub fn head(&mut self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.load(0, self.len.min(super::HEAD_LEN), &mut head)?;
        Ok(head)
    }

    /// Reads items that follow one another with zeros between them, as a linker lays them out. `read_one` gets the rest
    /// from an item's start, and returns the item's length.
    pub fn read_series(&mut self, mut read_one: impl FnMut(Window) -> Result<u64>) -> Result<()> {
        let (mut offset, mut found, mut buffer) = (0, false, Vec::new());
        while offset < self.len {
            let head = self.load(offset, (self.len - offset).min(4096), &mut buffer)?;
            let padding = head.iter().take_while(|byte| **byte == 0).count();
            offset += match padding {
                0 => read_one(self.rest(offset)?)?,
                _ => padding as u64,
            };
            found |= padding == 0;
        }
        ensure!(found || self.len == 0, "its GPU code is all zeros");
        Ok(())
    }
}

/// The first `len` bytes of a reused buffer, within the limit on one cubin.
pub fn room(buffer: &mut Vec<u8>, len: u64) -> Result<&mut [u8]> {
    ensure!(
        len <= super::MAX_CUBIN,
        "a cubin of {len} bytes is over the limit of {} GiB",
        super::MAX_CUBIN >> 30
    );
    let len = usize::try_from(len)?;
    if buffer.len() < len {
        *buffer = Vec::new();
        // Zeroed by the system, so a page costs nothing until it is written. The extra quarter saves a new allocation
        // for the next architecture's cubin, which is often a little larger.
        *buffer = vec![0; len + len / 4];
    }
    Ok(&mut buffer[..len])
}

pub fn up_to_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub fn slice(bytes: &[u8], offset: u64, len: u64) -> Result<&[u8]> {
    let part = bytes.get(usize::try_from(offset)?..);
    let part = part.and_then(|part| part.get(..usize::try_from(len).ok()?));
    part.context("a record is cut short")
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N]> {
    let field = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    field.copied().context("a record is cut short")
}

pub fn u16_at(bytes: &[u8], offset: usize) -> Result<u16> {
    field(bytes, offset).map(u16::from_le_bytes)
}

pub fn u32_at(bytes: &[u8], offset: usize) -> Result<u32> {
    field(bytes, offset).map(u32::from_le_bytes)
}

pub fn u64_at(bytes: &[u8], offset: usize) -> Result<u64> {
    field(bytes, offset).map(u64::from_le_bytes)
}
