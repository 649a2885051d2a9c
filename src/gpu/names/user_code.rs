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
    pub fn of(name: &'a str) -> Option<Self> {
        let arguments = &name[name.find('<')? + 1..];
        let mut lambdas = arguments
            .match_indices("::{lambda(")
            .filter_map(|(at, mark)| {
                let (parameters, rest) = arguments[at + mark.len()..].split_once(")#")?;
                let number = rest.split('}').next()?.parse().ok()?;
                let owner = arguments[argument_start(&arguments[..at])..at].trim();
                (!is_of_library(owner)).then_some(Self {
                    owner,
                    lambda: Some((parameters, number)),
                })
            });
        lambdas.next().or_else(|| {
            let is_class = |path: &&str| {
                let is_built_in = path
                    .split([' ', '*', '&'])
                    .all(|word| word.is_empty() || BUILT_IN.split(' ').any(|known| known == word));
                path.starts_with(char::is_alphabetic)
                    && !is_built_in
                    && !is_of_library(path)
                    && !path.contains(['*', '(', ')', '{'])
            };
            let mut classes = arguments
                .split(['<', '>', ','])
                .map(str::trim)
                .filter(is_class);
            classes
                .next()
                .filter(|_| is_of_library(name))
                .map(|owner| Self {
                    owner,
                    lambda: None,
                })
        })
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
    let Some(UserCode { owner, lambda }) = UserCode::of(name) else {
        return name.into();
    };
    let lambda = lambda.map(|(parameters, number)| format!("::{{lambda({parameters})#{number}}}"));
    let owner = template(owner.trim_end_matches(" const"));
    format!(
        "{owner}{} in {}",
        lambda.unwrap_or_default(),
        template(name)
    )
    .into()
}
