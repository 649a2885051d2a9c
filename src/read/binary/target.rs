//! A cubin's architecture and toolkit, which each ABI version stores in a different place.

use anyhow::{Result, bail};

use super::sections::attributes;
use crate::model::Compiler;

/// `EICOMPAT_ATTR_CUDA_ACCELERATOR_TARGET`
const ARCH_SPECIFIC: u8 = 9;

/// The parts of a cubin that tell what made it, and for what.
pub struct Marks<'a> {
    pub abi: u8,
    pub version: u32,
    pub flags: u32,
    /// `.note.nv.tkinfo`: each tool's name, version and arguments, the last tool first.
    pub tools: &'a [u8],
    /// `.nv.compat`
    pub compat: &'a [u8],
    /// The fat binary's entry marks it as for a family, such as `sm_100f`.
    pub family_specific: bool,
}

impl Marks<'_> {
    /// As ptxas spells it, such as `sm_90a`.
    pub fn arch(&self) -> Result<String> {
        let (number, flagged) = match self.abi {
            7 => (self.flags & 0xff, self.flags & 0x800 != 0),
            8 => (self.flags >> 8 & 0xff, self.flags & 0x8 != 0),
            abi => bail!("a cubin has ABI version {abi}, and only 7 and 8 are known"),
        };
        let plain = format!("sm_{number}");
        let mut compat = attributes(self.compat).map_while(Result::ok);
        let arch_specific =
            flagged || compat.any(|(id, value)| id == ARCH_SPECIFIC && value.first() == Some(&1));
        // Only the command line tells a family's cubin from a plain one.
        let asked = self
            .words()
            .find_map(|word| word.strip_prefix(plain.as_bytes()));
        let suffix = if arch_specific {
            "a"
        } else if self.family_specific || asked == Some(b"f") {
            "f"
        } else {
            ""
        };
        Ok(plain + suffix)
    }

    /// As a run records it, such as `nvcc 13.0.88`. ABI 7 holds no patch number.
    pub fn compiler(&self) -> Option<Compiler> {
        let stated = self.words().find_map(|word| {
            let version = str::from_utf8(word.strip_prefix(b"V")?).ok()?;
            let is_number = |part: &str| part.parse::<u16>().is_ok();
            (version.split('.').count() == 3 && version.split('.').all(is_number))
                .then_some(version)
        });
        let numbered = (self.abi == 7 && (50..200).contains(&self.version))
            .then(|| format!("{}.{}", self.version / 10, self.version % 10));
        Some(Compiler::new("nvcc", stated.or(numbered.as_deref())?))
    }

    /// Whether nvlink wrote it. Before CUDA 13 a cubin may not say.
    pub fn is_linked(&self) -> Option<bool> {
        let tool = self
            .words()
            .find(|word| matches!(*word, b"nvlink" | b"ptxas"))?;
        Some(tool == b"nvlink")
    }

    fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.tools.split(|byte| matches!(byte, 0 | b' ' | b'='))
    }
}
