//! Enums whose variants are the rows of a table.

/// Declares an enum with `ALL`, its variants in order, and `row`, each one's value.
///
/// ```text
/// table! { pub enum Planet: Orbit { Venus => Orbit { days: 225 }, Earth => Orbit { days: 365 }, } }
/// ```
macro_rules! table {
    (
        $(#[$meta:meta])*
        $visibility:vis enum $name:ident: $row:ty {
            $($(#[$variant_meta:meta])* $variant:ident => $value:expr,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility enum $name {
            $($(#[$variant_meta])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            const fn row(self) -> &'static $row {
                const ROWS: &[$row] = &[$($value),*];
                &ROWS[self as usize]
            }
        }
    };
}

pub(crate) use table;
