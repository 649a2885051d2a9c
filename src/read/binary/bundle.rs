//! Static libraries and Python wheels.

use std::io::{self, BufReader, Read};

use anyhow::{Context, Result, ensure};
use object::ReadCache;
use object::read::archive::ArchiveFile;
use zip::ZipArchive;

use super::window::Window;
use super::{Format, HEAD_LEN, Reader, Scratch, UNKNOWN_START, is_damaged};

/// The most that one member of a wheel may unpack to.
const MAX_MEMBER: u64 = 8 << 30;

struct Member {
    name: String,
    /// Offset and length; a thin archive's members lie outside it.
    range: Option<(u64, u64)>,
}

impl Reader {
    pub(super) fn read_archive(&mut self, mut file: Window, depth: u32) -> Result<()> {
        for Member { name, range } in members(&mut file).context("the archive is cut or damaged")? {
            let Some((offset, len)) = range else {
                ensure!(depth == 0, "a thin archive is packed without its members");
                self.contents.thin_members.push(name);
                continue;
            };
            let mut read = || {
                let mut member = file.part(offset, len)?;
                if let Some(format) = member_format(&name, &member.head()?)? {
                    self.read_as(format, member, depth + 1)?;
                }
                anyhow::Ok(())
            };
            read().with_context(|| format!("member {name:?}"))?;
        }
        Ok(())
    }

    pub(super) fn read_wheel(&mut self, file: Window, scratch: &mut dyn Scratch) -> Result<()> {
        let mut wheel =
            ZipArchive::new(BufReader::new(file.reader)).context("the zip is cut or damaged")?;
        for index in 0..wheel.len() {
            let member = wheel.by_index(index)?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            self.read_zipped(&name, member.size(), member, scratch)
                .with_context(|| format!("member {name:?}"))?;
        }
        Ok(())
    }

    /// A deflated stream cannot seek, so a binary is unpacked into `scratch` first.
    fn read_zipped(
        &mut self,
        name: &str,
        len: u64,
        mut member: impl Read,
        mut scratch: &mut dyn Scratch,
    ) -> Result<()> {
        let mut head = Vec::new();
        member.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
        let Some(format) = member_format(name, &head)? else {
            return Ok(());
        };
        ensure!(
            len <= MAX_MEMBER,
            "its {len} bytes are over the limit of {} GiB",
            MAX_MEMBER >> 30
        );
        self.spend(len)?;
        scratch.rewind()?;
        // Reading on to the end also verifies the checksum.
        let whole = head.chain(member).take(len + 1);
        let written = io::copy(&mut BufReader::with_capacity(1 << 16, whole), scratch)?;
        ensure!(written == len, "it does not unpack to its stated size");
        let mut unpacked = Window::whole(&mut scratch)?;
        self.read_as(format, unpacked.part(0, len)?, 1)?;
        Ok(())
    }
}

/// `None` for data, which a zip inside another file is too.
fn member_format(name: &str, head: &[u8]) -> Result<Option<Format>> {
    let format = Format::of(head);
    ensure!(format.is_some() || !is_damaged(name, head), UNKNOWN_START);
    Ok(format.filter(|format| *format != Format::Zip))
}

fn members(file: &mut Window) -> Result<Vec<Member>> {
    let len = file.len();
    let cache = ReadCache::new(&mut file.reader);
    let archive = ArchiveFile::parse(&cache)?;
    // An archive cut between two members looks whole, except to its index.
    if !archive.is_thin() {
        for symbol in archive.symbols()?.into_iter().flatten() {
            ensure!(symbol?.offset().0 < len, "its index lists absent members");
        }
    }
    let member = |member: object::read::Result<object::read::archive::ArchiveMember>| {
        let member = member?;
        let name = member.name();
        Ok(Member {
            name: String::from_utf8_lossy(&name[..name.len().min(4096)]).into_owned(),
            range: (!member.is_thin()).then(|| member.file_range()),
        })
    };
    archive.members().map(member).collect()
}
