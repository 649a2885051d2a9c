//! What the seeded models share.

/// The values that a kernel keeps live. Each count costs more occupancy than the one before.
pub const WIDTHS: [u32; 3] = [8, 50, 100];

pub struct Random(u64);

impl Random {
    /// With the number of edits to make.
    pub fn asked(edits: usize) -> (Self, usize) {
        let asked = std::env::var("REGGUARD_MODEL").unwrap_or(format!("1,{edits}"));
        let (seed, edits) = asked.split_once(',').unwrap();
        (Self(seed.parse().unwrap()), edits.parse().unwrap())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn word(&mut self) -> String {
        String::from_iter((0..9).map(|_| (b'a' + self.below(26) as u8) as char))
    }
}
