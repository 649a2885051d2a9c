//! Conditions on a template's parameters that pick out its instantiations.

use std::collections::HashSet;

use regex::regex;

use crate::gpu::names;
use crate::source::Definition;

/// Conditions test a type by its `sizeof`, since its name may not be declared where the template is.
const SIZES: [(u32, &str); 5] = [
    (1, "bool,char,signed char,unsigned char"),
    (2, "short,unsigned short,__half,__nv_bfloat16"),
    (4, "int,unsigned int,float,__half2,__nv_bfloat162"),
    (8, "long long,unsigned long long,double,float2,int2"),
    (16, "double2,float4,int4"),
];

/// The parameters that conditions ask about.
#[derive(Clone, Debug)]
pub struct Narrowing {
    /// Each with its place among the template's arguments.
    parameters: Vec<(usize, String)>,
    /// A condition holds for one instantiation, and for none that was not seen.
    pub is_exact: bool,
}

impl Narrowing {
    /// One that has a condition for each of the `wanted` names. `known` are all the names seen.
    pub fn of(definition: &Definition, wanted: &[&str], known: &[&str]) -> Option<Self> {
        let wanted = Vec::from_iter(wanted.iter().map(|name| arguments(name)));
        let all_are = |at: usize, fits: fn(&str) -> bool| {
            wanted
                .iter()
                .all(|list| list.get(at).is_some_and(|one| fits(one)))
        };
        let named = || {
            let parameters = definition.template_parameters.iter().enumerate();
            parameters.filter_map(|(at, name)| Some((at, name.clone()?)))
        };
        let is_value = |at: usize| all_are(at, |one| value_test("", one).is_some());
        let values = named().filter(|(at, _)| is_value(*at)).count();
        let tells_apart = |at: usize| {
            let sizes = known
                .iter()
                .filter_map(|name| size_of(arguments(name).get(at)?));
            values == 0 || HashSet::<u32>::from_iter(sizes).len() > 1
        };
        let is_size = |at: usize| all_are(at, |one| size_of(one).is_some()) && tells_apart(at);
        let parameters = Vec::from_iter(named().filter(|(at, _)| is_value(*at) || is_size(*at)));
        let is_exact = wanted.iter().all(|list| list.len() == values);
        (!parameters.is_empty()).then_some(Self {
            parameters,
            is_exact,
        })
    }

    /// `N == 64 && !Masked` for `k<64, false>`. `None` where it cannot be told which conditions hold.
    pub fn condition(&self, name: &str) -> Option<String> {
        let arguments = arguments(name);
        let test = |(at, parameter): &(usize, String)| {
            let argument = arguments.get(*at)?;
            value_test(parameter, argument)
                .or_else(|| Some(format!("sizeof({parameter}) == {}", size_of(argument)?)))
        };
        let tests: Option<Vec<String>> = self.parameters.iter().map(test).collect();
        Some(tests?.join(" && "))
    }
}

fn arguments(name: &str) -> Vec<&str> {
    names::split_arguments(names::without_parameters(name)).1
}

fn value_test(parameter: &str, argument: &str) -> Option<String> {
    Some(match argument {
        "true" => parameter.to_owned(),
        "false" => format!("!{parameter}"),
        _ => {
            // A name has a cast before an integer of an enumeration or a small type.
            let integer = regex!(r"^(\(.+\))?(-?[0-9]+)[uUlL]*$").captures(argument)?;
            match (integer.get(1), integer[2].parse::<i32>().ok()?) {
                (Some(_), value) => format!("int({parameter}) == {value}"),
                (None, value) => format!("{parameter} == {value}"),
            }
        }
    })
}

fn size_of(name: &str) -> Option<u32> {
    let has_it = |types: &str| types.split(',').any(|known| known == name);
    Some(SIZES.iter().find(|(_, types)| has_it(types))?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowing(parameters: &str, known: &[&str]) -> Option<Narrowing> {
        let definition = Definition {
            template_parameters: parameters
                .split(' ')
                .map(|name| Some(name.to_owned()))
                .collect(),
            ..Definition::default()
        };
        Narrowing::of(&definition, &known[..1], known)
    }

    #[test]
    fn values_give_an_exact_condition() {
        let name = "ns::k<64u, false, (Mode)2, -1>(float*)";
        let found = narrowing("N B M S", &[name]).unwrap();
        assert_eq!(
            found.condition(name).unwrap(),
            "N == 64 && !B && int(M) == 2 && S == -1"
        );
        assert!(found.is_exact);
    }

    #[test]
    fn a_type_is_asked_about_only_where_its_size_tells_something() {
        let condition = |known: &[&str]| {
            narrowing("T N", known)
                .unwrap()
                .condition(known[0])
                .unwrap()
        };
        assert_eq!(condition(&["k<float, 1>", "k<int, 2>"]), "N == 1");
        assert_eq!(
            condition(&["k<float, 1>", "k<double, 1>"]),
            "sizeof(T) == 4 && N == 1"
        );
        let sized = narrowing("T", &["k<float>"]).unwrap();
        assert!(!sized.is_exact && sized.condition("k<Point>").is_none());
        assert!(narrowing("T", &["k<Point>", "k<float>"]).is_none());
    }
}
