//! Decides conditions, and notices a path that takes two branches which contradict each other.

use iced_x86::ConditionCode;

use super::value::{NAMED, NEGATED, Value, ZERO, hash, sign_extend};

// The ways in which two numbers can compare, unsigned and signed. A condition is a set of them.
const EQUAL: u8 = 1;
const BELOW_LESS: u8 = 2;
const BELOW_GREATER: u8 = 4;
const ABOVE_LESS: u8 = 8;
const ABOVE_GREATER: u8 = 16;
const ALL: u8 = 31;

const MAX_FACTS: usize = 32;

/// The comparison that set the flags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flags {
    pub left: Value,
    pub right: Value,
    pub size: usize,
    /// False after arithmetic, whose carry and overflow are not worked out.
    pub ordered: bool,
}

/// How an unknown value compared.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Fact {
    left: u64,
    /// A constant, or the name of another unknown value.
    right: Result<u64, u64>,
    size: usize,
    outcomes: u8,
}

/// The branches that a path has taken on unknown values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    facts: Vec<Fact>,
    /// It took contradicting branches. It is still followed, since the value may have changed.
    pub doubtful: bool,
}

fn outcome(left: u64, right: u64, size: usize) -> u8 {
    let (left, right) = (sign_extend(left, size), sign_extend(right, size));
    match ((left as u64) < right as u64, left < right) {
        _ if left == right => EQUAL,
        (true, true) => BELOW_LESS,
        (true, false) => BELOW_GREATER,
        (false, true) => ABOVE_LESS,
        (false, false) => ABOVE_GREATER,
    }
}

impl Flags {
    /// The outcomes in which a condition holds.
    fn outcomes(&self, condition: ConditionCode) -> Option<u8> {
        use ConditionCode as C;
        let (below, less) = (BELOW_LESS | BELOW_GREATER, BELOW_LESS | ABOVE_LESS);
        Some(match condition {
            C::e => EQUAL,
            C::ne => ALL ^ EQUAL,
            C::s if self.right == ZERO => less,
            C::ns if self.right == ZERO => ALL ^ less,
            _ if !self.ordered => return None,
            C::b => below,
            C::ae => ALL ^ below,
            C::be => below | EQUAL,
            C::a => ALL ^ (below | EQUAL),
            C::l => less,
            C::ge => ALL ^ less,
            C::le => less | EQUAL,
            C::g => ALL ^ (less | EQUAL),
            _ => return None,
        })
    }

    pub fn decide(&self, condition: ConditionCode) -> Option<bool> {
        let outcome = match (self.left, self.right) {
            (Value::Stack(left), Value::Stack(right)) => outcome(
                (i64::from(left) + (1 << 40)) as u64,
                (i64::from(right) + (1 << 40)) as u64,
                8,
            ),
            (Value::Stack(_), ZERO) => ABOVE_GREATER,
            (left, right) => outcome(left.get()?, right.get()?, self.size),
        };
        Some(self.outcomes(condition)? & outcome != 0)
    }
}

impl Path {
    /// Notes that a condition held, or did not.
    pub fn assume(&mut self, flags: &Flags, condition: ConditionCode, held: bool) {
        let Some(outcomes) = flags.outcomes(condition) else {
            return;
        };
        let mut outcomes = if held { outcomes } else { ALL ^ outcomes };
        let (mut left, mut right) = (flags.left, flags.right);
        if !left.is_named() || !right.is_named() {
            return;
        }
        if let (Value::Bytes(bytes), ZERO) = (&mut left, right)
            && bytes[0] & (NAMED | NEGATED) == NAMED | NEGATED
        {
            bytes[0] ^= NEGATED;
            outcomes = if outcomes == EQUAL {
                ALL ^ EQUAL
            } else if outcomes == ALL ^ EQUAL {
                EQUAL
            } else {
                ALL
            };
        }
        if right.get().is_none() && (left.get().is_some() || left.bytes() > right.bytes()) {
            (left, right) = (right, left);
            outcomes = outcomes & EQUAL | (outcomes >> 1).reverse_bits() >> 3;
        }
        let right = right.get().ok_or_else(|| hash(right.bytes()));
        self.add(Fact {
            left: hash(left.bytes()),
            right,
            size: flags.size,
            outcomes,
        });
    }

    /// Notes the case that a `switch` took, taking its operand to be the value last checked against a bound.
    pub fn assume_case(&mut self, case: usize, cases: usize) {
        if let Some(&bound) = self
            .facts
            .last()
            .filter(|f| f.right == Ok(cases as u64 - 1))
        {
            self.add(Fact {
                right: Ok(case as u64),
                outcomes: EQUAL,
                ..bound
            });
        }
    }

    fn add(&mut self, new: Fact) {
        self.facts.retain(|fact| *fact != new);
        if self.facts.len() == MAX_FACTS {
            self.facts.remove(MAX_FACTS / 2);
        }
        self.facts.push(new);
        let related = || self.facts.iter().filter(|fact| fact.left == new.left);
        let possible = if new.right.is_ok() {
            // If any number meets every bound, one next to a bound does.
            let bounds = || related().filter_map(|fact| Some((fact.right.ok()?, fact)));
            let near = |(bound, _): (u64, _)| [bound.wrapping_sub(1), bound, bound.wrapping_add(1)];
            let meets = |n| bounds().all(|(bound, f)| outcome(n, bound, f.size) & f.outcomes != 0);
            bounds().flat_map(near).chain([0, u64::MAX]).any(meets)
        } else {
            related()
                .filter(|f| f.right == new.right)
                .fold(ALL, |all, f| all & f.outcomes)
                != 0
        };
        self.doubtful |= !possible;
    }

    /// Keeps what holds on both paths. Returns whether the path is no longer in doubt.
    pub fn join(&mut self, other: &Self) -> bool {
        match (self.doubtful, other.doubtful) {
            (true, false) => {
                self.clone_from(other);
                return true;
            }
            (false, true) => {}
            _ => self.facts.retain(|fact| other.facts.contains(fact)),
        }
        false
    }
}
