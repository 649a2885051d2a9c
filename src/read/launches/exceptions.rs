//! Where each call goes on if its callee throws, from the tables that the C++ runtime reads.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader, UnwindSection,
    constants,
};

use super::image::Image;

/// The address of each function's table of calls, by the function's.
pub fn tables(image: &Image) -> HashMap<u64, u64> {
    let mut tables = HashMap::default();
    let Some((start, (_, bytes))) = image
        .eh_frame
        .and_then(|start| Some((start, image.section(start)?)))
    else {
        return tables;
    };
    let (mut section, bases) = (
        EhFrame::new(bytes, LittleEndian),
        BaseAddresses::default().set_eh_frame(start),
    );
    section.set_address_size(8);
    let mut entries = section.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(EhFrame::cie_from_offset)
            && let Some(Pointer::Direct(table)) = function.lsda()
        {
            tables.insert(function.initial_address(), table);
        }
    }
    tables
}

/// Stretches of the function that starts at `start`, each with its landing pad. `None` for a form that is not known.
pub fn pads(image: &Image, start: u64, table: u64) -> Option<Vec<(Range<u64>, u64)>> {
    let mut bytes = EndianSlice::new(image.section(table)?.1, LittleEndian);
    let omitted = constants::DW_EH_PE_omit.0;
    (bytes.read_u8().ok()? == omitted).then_some(())?;
    if bytes.read_u8().ok()? != omitted {
        bytes.read_uleb128().ok()?;
    }
    let encoding = constants::DwEhPe(bytes.read_u8().ok()?);
    let length = bytes.read_uleb128().ok()?;
    let (mut calls, mut pads) = (bytes.split(usize::try_from(length).ok()?).ok()?, Vec::new());
    while !calls.is_empty() {
        let mut number = || match encoding {
            constants::DW_EH_PE_uleb128 => calls.read_uleb128().ok(),
            constants::DW_EH_PE_udata4 => calls.read_u32().ok().map(u64::from),
            _ => None,
        };
        let (first, length, pad) = (start.checked_add(number()?)?, number()?, number()?);
        calls.read_uleb128().ok()?;
        pads.extend(
            (pad > 0).then_some((first..first.checked_add(length)?, start.checked_add(pad)?)),
        );
    }
    Some(pads)
}
