//! An entry of CuPy's cache: a checksum in hexadecimal, then the code.

/// SHA-1, and MD5 in older releases.
const CHECKSUM_DIGITS: [usize; 2] = [40, 32];

/// The cubin's offset, if these are the first bytes of such an entry.
pub fn cubin_offset(head: &[u8]) -> Option<u64> {
    let digits = head.iter().position(|byte| !byte.is_ascii_hexdigit())?;
    (CHECKSUM_DIGITS.contains(&digits) && super::cubin::is_cubin(&head[digits..]))
        .then_some(digits as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_checksum_before_a_cubin_is_passed_over() {
        let elf = |machine: u8| [&b"\x7fELF"[..], &[0; 14], &[machine, 0]].concat();
        let head = |digits: usize, machine| [vec![b'a'; digits], elf(machine)].concat();
        assert_eq!(cubin_offset(&head(40, 190)), Some(40));
        assert_eq!(cubin_offset(&head(32, 190)), Some(32));
        assert_eq!(cubin_offset(&head(39, 190)), None);
        assert_eq!(cubin_offset(&head(40, 62)), None);
        assert_eq!(cubin_offset(&[b'a'; 64]), None);
    }
}
