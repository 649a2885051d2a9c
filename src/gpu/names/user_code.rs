//! The user's part of a kernel that a library launches.
//!
//! ```text
//! Kokkos::Impl::cuda_parallel_launch<Kokkos::Impl::ParallelFor<evolve(int)::{lambda(int)#2}, ...>>
//!                                                              ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
//! ```

use std::borrow::Cow;

use super::{is_library, template};

/// The namespaces of libraries whose kernels run a lambda or a functor.
const LIBRARIES: &str = "Kokkos RAJA camp amrex thrust cub cuda std desul alpaka";
const BUILT_IN: &str = "void bool char short int long signed unsigned float double const true false \
    float2 float3 float4 double2 double3 double4 int2 int3 int4 uint2 uint3 uint4";

#[derive(Debug, PartialEq, Eq)]
pub struct UserCode<'a> {
    /// The function around the lambda, with its parameters; or the functor's class.
    pub owner: &'a str,
    /// The lambda's parameters, and its place among the function's lambdas that have those.
    pub lambda: Option<(&'a str, usize)>,
    /// The same for each lambda from that one inwards, where the code is in one that it holds.
    pub inner: Vec<(&'a str, usize)>,
}

fn is_of_library(path: &str) -> bool {
    let first = path
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next();
    path.starts_with("__")
        || LIBRARIES.split(' ').any(|library| Some(library) == first)
        || is_library(path, None)
}

impl<'a> UserCode<'a> {
    /// The lambdas among a kernel's template arguments. The kernel's body comes first, and then those that only its
    /// function's arguments name.
    fn lambdas(name: &'a str) -> Vec<Self> {
        let mut found: Vec<(usize, usize, Self)> = Vec::new();
        let Some((_, arguments)) = name.split_once('<') else {
            return Vec::new();
        };
        for (at, mark) in arguments.match_indices("::{lambda(") {
            let lambda = arguments[at + mark.len()..].split_once(")#");
            let Some(lambda) =
                lambda.and_then(|(list, rest)| Some((list, rest.split('}').next()?.parse().ok()?)))
            else {
                continue;
            };
            let start = argument_start(&arguments[..at]);
            let (head, owner) = (&arguments[..start], arguments[start..at].trim());
            match found.iter_mut().rfind(|(_, own, _)| *own == start) {
                Some((.., outer)) => outer.inner.push(lambda),
                None => {
                    let depth = head
                        .matches(['<', '('])
                        .count()
                        .saturating_sub(head.matches(['>', ')']).count());
                    found.push((
                        depth,
                        start,
                        Self {
                            owner,
                            lambda: Some(lambda),
                            inner: Vec::new(),
                        },
                    ));
                }
            }
        }
        found.retain(|(.., code)| !is_of_library(code.owner));
        found.sort_by_key(|(depth, ..)| *depth);
        found.into_iter().map(|(.., code)| code).collect()
    }

    pub fn of(name: &'a str) -> Option<Self> {
        Self::lambdas(name).into_iter().next().or_else(|| {
            Self::classes(name)
                .next()
                .filter(|_| is_of_library(name))
                .map(|owner| Self {
                    owner,
                    lambda: None,
                    inner: Vec::new(),
                })
        })
    }

    /// The user's classes among its template arguments, at any depth.
    pub fn classes(name: &str) -> impl Iterator<Item = &str> {
        let is_class = |path: &&str| {
            let is_built_in = path
                .split([' ', '*', '&'])
                .all(|word| word.is_empty() || BUILT_IN.split(' ').any(|known| known == word));
            path.starts_with(char::is_alphabetic)
                && !is_built_in
                && !is_of_library(path)
                && !path.contains(['*', '(', ')', '{'])
        };
        let arguments = name.split_once('<').map_or("", |(_, arguments)| arguments);
        arguments
            .split(['<', '>', ','])
            .map(|path| {
                path.trim()
                    .rsplit("(anonymous namespace)::")
                    .next()
                    .unwrap_or(path)
            })
            .filter(is_class)
    }

    /// Its lambdas, or else its functor.
    pub fn all(name: &'a str) -> Vec<Self> {
        let lambdas = Self::lambdas(name);
        if lambdas.is_empty() {
            Vec::from_iter(Self::of(name))
        } else {
            lambdas
        }
    }

    /// The lambda that a region is written in.
    pub fn around_region(name: &'a str) -> Option<Self> {
        let (lambda, call) = super::region_of(name)?.0.rsplit_once("}::operator()")?;
        let (owner, lambda) = lambda.rsplit_once("::{lambda(")?;
        let (parameters, number) = lambda.rsplit_once(")#")?;
        // Otherwise the call is only part of a template argument.
        (call.matches('<').count() == call.matches('>').count()).then_some(Self {
            owner,
            lambda: Some((parameters, number.parse().ok()?)),
            inner: Vec::new(),
        })
    }
}

/// Where the template argument that ends with this text starts.
fn argument_start(text: &str) -> usize {
    let mut depth = 0_usize;
    let starts = text.bytes().rposition(|byte| {
        match byte {
            b')' | b'>' | b'}' => depth += 1,
            b'(' | b'<' | b'{' if depth > 0 => depth -= 1,
            b'(' | b'<' | b',' if depth == 0 => return true,
            _ => {}
        }
        false
    });
    starts.map_or(0, |at| at + 1)
}

/// A name for people, with their own code first: `evolve::{lambda(int)#2} in par::launch`.
pub fn headline(name: &str) -> Cow<'_, str> {
    let Some(UserCode {
        owner,
        lambda,
        inner,
    }) = UserCode::of(name)
    else {
        return name.into();
    };
    let lambdas = lambda.into_iter().chain(inner);
    let lambdas = String::from_iter(
        lambdas.map(|(parameters, number)| format!("::{{lambda({parameters})#{number}}}")),
    );
    let owner = template(owner.trim_end_matches(" const"));
    format!("{owner}{} in {}", lambdas, template(name)).into()
}
