//! What is known of eight bytes in a register or on the stack.

use std::hash::{BuildHasher, Hash};

/// A byte is its own value below `ANY`. Above, it is unknown but has a name, so that two tests of
/// one value can be recognised. Names are hashes: they can cast doubt on a path, never rule it out.
pub type Byte = u16;
pub const ANY: Byte = 256;
/// An unknown top byte of a number that was seen to be negative or to count down.
const NEGATIVE: Byte = 257;
/// Set in every name.
pub const NAMED: Byte = 512;
/// Set in a name to say that the byte's lowest bit was flipped, which is how `!` is compiled.
pub const NEGATED: Byte = 256;

/// The stack from `low` up to the end of the frame that holds `high`: objects have no known size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub low: i32,
    pub high: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Bytes([Byte; 8]),
    /// A stack address, as an offset from the first function's return address.
    Stack(i32),
    /// Unknown, and possibly an address in this part of the stack.
    Within(Span),
}

pub const UNKNOWN: Value = Value::Bytes([ANY; 8]);
pub const ZERO: Value = Value::Bytes([0; 8]);

pub fn hash(of: impl Hash) -> u64 {
    foldhash::quality::FixedState::with_seed(0).hash_one(of)
}

pub fn sign_extend(number: u64, size: usize) -> i64 {
    let unused = 64 - 8 * size as u32;
    (number << unused) as i64 >> unused
}

impl Span {
    pub fn union(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        match (a, b) {
            (Some(a), Some(b)) => Some(Self {
                low: a.low.min(b.low),
                high: a.high.max(b.high),
            }),
            _ => a.or(b),
        }
    }
}

impl Value {
    pub fn number(number: u64) -> Self {
        Self::Bytes(number.to_le_bytes().map(Byte::from))
    }

    /// An unknown value, named after where it came from.
    pub fn named(origin: impl Hash) -> Self {
        let name = hash(origin);
        Self::Bytes(std::array::from_fn(|index| {
            (name >> (6 * index)) as Byte & !NEGATED | NAMED
        }))
    }

    /// An unknown value that may be any of the stack addresses in `span`.
    pub fn within(span: Option<Span>) -> Self {
        span.map_or(UNKNOWN, Self::Within)
    }

    pub fn bytes(self) -> [Byte; 8] {
        match self {
            Self::Bytes(bytes) => bytes,

            Self::Stack(_) | Self::Within(_) => [ANY; 8],
        }
    }

    pub fn get(self) -> Option<u64> {
        let Self::Bytes(bytes) = self else {
            return None;
        };
        (bytes.iter().fold(0, |all, byte| all | byte) < ANY)
            .then(|| u64::from_le_bytes(bytes.map(|byte| byte as u8)))
    }

    pub fn span(self) -> Option<Span> {
        match self {
            Self::Stack(offset) => Some(Span {
                low: offset,
                high: offset,
            }),
            Self::Within(span) => Some(span),
            _ => None,
        }
    }

    fn may_be_negative(self) -> bool {
        matches!(self.bytes()[7], 255 | NEGATIVE)
    }

    /// Marks an unknown number as one that, used as an index, can lead below its base.
    pub fn negative_if(mut self, negative: bool) -> Self {
        if let Self::Bytes(bytes) = &mut self
            && negative
            && bytes[7] >= ANY
        {
            bytes[7] = NEGATIVE;
        }
        self
    }

    /// Whether every byte is known or has a name.
    pub fn is_named(self) -> bool {
        !self.bytes().contains(&ANY)
    }

    /// `size` bytes from byte `start`, extended with zeros.
    pub fn part(self, start: usize, size: usize) -> Self {
        if size == 8 && start == 0 {
            return self;
        }
        let bytes = self.bytes();
        Self::Bytes(std::array::from_fn(|i| {
            if i < size { bytes[(start + i) & 7] } else { 0 }
        }))
    }

    /// With `size` bytes from byte `start` replaced by the first of `new`.
    pub fn with(self, start: usize, size: usize, new: Self) -> Self {
        if size == 8 {
            return new;
        }
        let mut bytes = self.bytes();
        bytes[start..start + size].copy_from_slice(&new.bytes()[..size]);
        Self::Bytes(bytes)
    }

    pub fn offset(self, by: i64) -> Self {
        match self {
            _ if by == 0 => self,
            Self::Stack(offset) => match i64::from(offset).checked_add(by) {
                Some(sum) if sum.unsigned_abs() < 1 << 30 => Self::Stack(sum as i32),
                _ => Self::Within(Span {
                    low: i32::MIN,
                    high: offset,
                }),
            },
            // A pointer that steps down can reach anything below.
            Self::Within(span) if by < 0 => Self::Within(Span {
                low: i32::MIN,
                ..span
            }),
            Self::Within(_) => self,
            _ => match self.get() {
                Some(number) => Self::number(number.wrapping_add_signed(by)),
                None => self.derive(Self::number(by as u64), 0),
            },
        }
    }

    pub fn add(self, other: Self) -> Self {
        match (self.get(), other.get()) {
            (_, Some(number)) => self.offset(number as i64),
            (Some(number), _) => other.offset(number as i64),
            _ => self.derive(other, 0),
        }
    }

    /// The unknown result of an operation on two values.
    pub fn derive(self, other: Self, operation: u32) -> Self {
        let negative = self.may_be_negative() || other.may_be_negative();
        match Span::union(self.span(), other.span()) {
            Some(span) if negative => Self::Within(Span {
                low: i32::MIN,
                ..span
            }),
            None if self.is_named() && other.is_named() => {
                Self::named((self.bytes(), other.bytes(), operation)).negative_if(negative)
            }
            span => Self::within(span).negative_if(negative),
        }
    }

    /// What holds of both values.
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Bytes(a), Self::Bytes(b)) => {
                Self::Bytes(std::array::from_fn(
                    |i| if a[i] == b[i] { a[i] } else { ANY },
                ))
                .negative_if(self.may_be_negative() || other.may_be_negative())
            }
            _ => Self::within(Span::union(self.span(), other.span())),
        }
    }

    pub fn without_names(self) -> Self {
        match self {
            Self::Bytes(bytes) => {
                Self::Bytes(bytes.map(|byte| if byte < NAMED { byte } else { ANY }))
            }
            _ => self,
        }
    }

    /// Whether the two are known to be different numbers.
    pub fn conflicts(self, other: Self) -> bool {
        let (Self::Bytes(a), Self::Bytes(b)) = (self, other) else {
            return false;
        };
        (0..8).fold(false, |any, i| any | (a[i] != b[i] && a[i] | b[i] < ANY))
    }
}
