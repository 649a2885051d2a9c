//! A cubin's architecture and toolkit, which each ABI version stores in a different place.

use anyhow::{Result, bail};
use object::LittleEndian as LE;
use object::read::elf::FileHeader;

use super::sections::{File, attributes};
use crate::model::Compiler;

/// `EICOMPAT_ATTR_CUDA_ACCELERATOR_TARGET`
const ARCH_SPECIFIC: u8 = 9;

/// The words of `.note.nv.tkinfo`: each tool's name, version and arguments, the last tool first.
pub fn words(tools: &[u8]) -> impl Iterator<Item = &[u8]> {
    tools.split(|byte| matches!(byte, 0 | b' ' | b'='))
}

/// As ptxas spells it, such as `sm_90a`. A fat binary's entry may mark it as `family_specific`, as for `sm_100f`.
pub fn arch(file: &File, tools: &[u8], family_specific: bool) -> Result<String> {
    let mut compat = attributes(file.data(".nv.compat", "")?).map_while(Result::ok);
    let flags = file.header.e_flags(LE).0;
    let (number, flagged) = match file.header.e_ident.abi_version {
        7 => (flags & 0xff, flags & 0x800 != 0),
        8 => (flags >> 8 & 0xff, flags & 0x8 != 0),
        abi => bail!("a cubin has ABI version {abi}, and only 7 and 8 are known"),
    };
    let plain = format!("sm_{number}");
    if flagged || compat.any(|(id, value)| id == ARCH_SPECIFIC && value.first() == Some(&1)) {
        return Ok(plain + "a");
    }
    // Only the command line tells a family's cubin from a plain one.
    let mut asked = words(tools).filter_map(|word| word.strip_prefix(plain.as_bytes()));
    let is_family = family_specific || asked.next() == Some(b"f");
    Ok(if is_family { plain + "f" } else { plain })
}

/// As a run records it, such as `nvcc 13.0.88`. ABI 7 holds no patch number.
pub fn compiler(file: &File, tools: &[u8]) -> Option<Compiler> {
    let stated = words(tools).find_map(|word| {
        let version = str::from_utf8(word.strip_prefix(b"V")?).ok()?;
        let is_number = |part: &str| part.parse::<u16>().is_ok();
        (version.split('.').count() == 3 && version.split('.').all(is_number)).then_some(version)
    });
    let version = file.header.e_version(LE);
    let numbered = (file.header.e_ident.abi_version == 7 && (50..200).contains(&version))
        .then(|| format!("{}.{}", version / 10, version % 10));
    Some(Compiler::new("nvcc", stated.or(numbered.as_deref())?))
}
