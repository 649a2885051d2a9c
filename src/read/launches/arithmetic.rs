//! Integer operations on values that may be known in part.

use iced_x86::Mnemonic as M;

use super::value::{ANY, NAMED, NEGATED, UNKNOWN, Value, ZERO, sign_extend};

pub fn extend(value: Value, size: usize) -> Value {
    match value.get() {
        Some(number) => Value::number(sign_extend(number, size) as u64),
        None => value.derive(ZERO, M::Movsx as u32).with(0, size, value),
    }
}

/// An operation on two values of `size` bytes.
pub fn arithmetic(operation: M, a: Value, b: Value, size: usize) -> Value {
    let count = b
        .get()
        .map(|count| count as u32 & if size == 8 { 63 } else { 31 });
    if let (Some(a), Some(b), Some(count)) = (a.get(), b.get(), count) {
        return Value::number(match operation {
            M::Add => a.wrapping_add(b),
            M::Sub => a.wrapping_sub(b),
            M::Imul => a.wrapping_mul(b),
            M::And => a & b,
            M::Or => a | b,
            M::Xor => a ^ b,
            M::Shl => a << count,
            M::Shr => a >> count,
            M::Sar => (sign_extend(a, size) >> count) as u64,
            M::Bts => a | 1 << count,
            _ => return UNKNOWN,
        });
    }
    let unknown = a.derive(b, operation as u32);
    match (operation, a, b, count) {
        (M::Add, ..) => a.add(b),
        (M::Sub, Value::Stack(a), Value::Stack(b), _) => Value::number(i64::from(a - b) as u64),
        (M::Sub, _, _, Some(_)) => a.add(arithmetic(M::Sub, ZERO, b, 8)),
        (M::Sub, ..) if b.span().is_none() && a.span().is_some() => unknown.offset(-1),
        (M::Sub, ZERO, ..) => unknown.negative_if(true),
        (M::And, Value::Stack(offset), ..) => match b.get().map(|mask| mask as i64) {
            Some(mask @ -4096..0) => Value::Stack(offset & mask as i32),
            _ => unknown,
        },
        _ if unknown.span().is_some() => unknown,
        // Unoptimised code does these to a `bool`, which should keep its name.
        (M::Xor, Value::Bytes(mut bytes), ..) if bytes[0] >= NAMED && b.get() == Some(1) => {
            bytes[0] ^= NEGATED;
            Value::Bytes(bytes)
        }
        (M::And, Value::Bytes(bytes), ..) if bytes[0] >= NAMED && b.get() == Some(1) => {
            a.part(0, 1)
        }
        // A `dim3` is packed with these, and one half of it may be known.
        (M::And | M::Or, ..) => {
            let (neutral, absorbing) = if operation == M::And {
                (255, 0)
            } else {
                (0, 255)
            };
            let (a, b, unknown) = (a.bytes(), b.bytes(), unknown.bytes());
            Value::Bytes(std::array::from_fn(|i| match (a[i], b[i]) {
                (a, b) if a | b < ANY && operation == M::And => a & b,
                (a, b) if a | b < ANY => a | b,
                (a, b) if a == absorbing || b == neutral => a,
                (a, b) if b == absorbing || a == neutral => b,
                _ => unknown[i],
            }))
        }
        (M::Shl, _, _, Some(32)) => ZERO.with(4, 4, a),
        (M::Shr, _, _, Some(32)) => a.part(4, 4),
        _ => unknown,
    }
}
