//! The comments that people add to a baseline, and their places in the text that replaces it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_yaml::Value;

use crate::util::{diff, yaml};

/// What a line is about, such as `["kernels", "scan", "sm_80"]` or `["sources", "scan.cu"]`.
type Subject = Vec<String>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Above,
    Beside,
    Below,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Comment {
    /// Empty for one at the end of the file.
    subject: Subject,
    place: Place,
    /// With the white space before it.
    text: String,
}

pub struct Comments(Vec<Comment>);

impl Comments {
    /// Of a conflicted file, those of both sides.
    pub fn of(text: &str) -> Self {
        if yaml::conflict_line(text).is_none() {
            return Self(read(text));
        }
        let [mut ours, theirs] = diff::conflict_sides(text).map(|side| read(&side));
        let known = HashSet::<Comment>::from_iter(ours.clone());
        ours.extend(theirs.into_iter().filter(|one| !known.contains(one)));
        Self(ours)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `renamed` has the new name of each old one. A comment whose subject is gone moves to the end, under its name.
    pub fn put_into(self, printed: &str, renamed: &HashMap<&str, &str>) -> String {
        let lines = HashMap::<Subject, usize>::from_iter(
            subjects(printed).into_iter().map(|(at, of)| (of, at)),
        );
        let mut placed: HashMap<usize, Vec<Comment>> = HashMap::new();
        let (mut end, mut last_gone) = (String::new(), None);
        for mut comment in self.0 {
            let subject = &mut comment.subject;
            if let Some(name) = subject.get_mut(1) {
                *name = renamed.get(&**name).map_or(&**name, |new| new).to_owned();
            }
            let entry = &subject[..subject.len().min(2)];
            if let Some(&at) = lines.get(subject).or(lines.get(entry)) {
                placed.entry(at).or_default().push(comment);
                continue;
            }
            let gone = entry.last().cloned();
            if let Some(name) = gone.as_ref().filter(|_| gone != last_gone) {
                end += &format!("# On {}, which was removed:\n", yaml::quoted(name));
            }
            last_gone = gone;
            end += &format!("{}\n", comment.text.trim_start());
        }
        let mut out = String::new();
        for (at, line) in printed.lines().enumerate() {
            let comments = placed.remove(&at).unwrap_or_default();
            let texts = |place| comments.iter().filter(move |one| one.place == place);
            out.extend(texts(Place::Above).flat_map(|one| [&*one.text, "\n"]));
            out.push_str(line);
            out.extend(texts(Place::Beside).map(|one| &*one.text));
            out.push('\n');
            out.extend(texts(Place::Below).flat_map(|one| [&*one.text, "\n"]));
        }
        out + &end
    }
}

/// A line's content and its comment, either of which may be empty.
fn split(line: &str) -> (&str, &str) {
    // Skips quoted names, which may hold ` #`.
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?:"(?:\\.|[^"\\])*"|\B'[^']*'|\b'|[^"'])*?((?:^|\s)\s*#)"#)
            .expect("a valid pattern")
    });
    let found = line.contains('#').then(|| COMMENT.captures(line)).flatten();
    line.split_at(
        found
            .and_then(|found| found.get(1))
            .map_or(line.len(), |at| at.start()),
    )
}

fn read(text: &str) -> Vec<Comment> {
    let lines = Vec::from_iter(text.lines().map(split));
    if lines.iter().all(|(_, comment)| comment.is_empty()) {
        return Vec::new();
    }
    let subjects = subjects(text);
    let indent = |text: &str| text.len() - text.trim_start().len();
    let comments = lines.iter().enumerate();
    let comments = comments.filter(|(_, (_, comment))| !comment.is_empty());
    let comment = |(at, &(content, text)): (usize, &(&str, &str))| {
        let before = subjects.range(..=at).next_back().map(|(_, of)| of);
        let next = subjects.range(at..).next();
        let (subject, place) = match next {
            _ if !content.is_empty() => (before, Place::Beside),
            // One that is indented deeper than what follows ends the entry above it.
            Some((&next, of)) if before.is_none() || indent(text) <= indent(lines[next].0) => {
                (Some(of), Place::Above)
            }
            _ => (before.filter(|_| indent(text) > 0), Place::Below),
        };
        Comment {
            subject: subject.cloned().unwrap_or_default(),
            place,
            text: text.to_owned(),
        }
    };
    comments.map(comment).collect()
}

/// The subject that starts on each line, counted from 0. A text that is not YAML has none.
fn subjects(text: &str) -> BTreeMap<usize, Subject> {
    let mut subjects = BTreeMap::new();
    let Ok((Value::Mapping(file), lines)) = yaml::parse(text, "") else {
        return subjects;
    };
    let mut add = |path: &str, subject: &[&str]| {
        let subject = subject.iter().map(|&part| part.to_owned()).collect();
        subjects
            .entry(lines.of(path) as usize - 1)
            .or_insert(subject);
    };
    for (section, value) in file
        .iter()
        .filter_map(|(key, value)| Some((key.as_str()?, value)))
    {
        add(section, &[section]);
        for (index, item) in value.as_sequence().into_iter().flatten().enumerate() {
            let Some(name) = item.as_str().or_else(|| item["name"].as_str()) else {
                continue;
            };
            if section != "complete" {
                add(&format!("{section}/{index}"), &[section, name]);
            }
            let keys = item.as_mapping().into_iter().flat_map(|entry| entry.keys());
            for key in keys.filter_map(Value::as_str) {
                add(&format!("{section}/{index}/{key}"), &[section, name, key]);
            }
        }
    }
    subjects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn carried(old: &str, new: &str) -> String {
        Comments::of(old).put_into(new, &HashMap::from([("b", "b2")]))
    }

    #[test]
    fn a_comment_stays_with_its_subject() {
        let old = "# head\nversion: 2  # why \"2\"\nsources:\n  - a.cu # it's hot\nkernels:\n  # above\n  \
            - name: \"a #1\"\n    sm_80: {registers: 8} # beside\n    # below\n\n  - name: 'b' # renamed\n    \
            sm_80:\n      registers: 9 # block style\n    sm_90: {registers: 9} # no such arch\n  \
            - name: 'c #2'\n    # gone\n    sm_80: {registers: 7}\n# end\n";
        let new = "version: 2\nsources:\n  - \"a.cu\"\nkernels:\n  - name: \"_\"\n    sm_80: {registers: 1}\n  \
            - name: \"a #1\"\n    sm_80: {registers: 2}\n  - name: \"b2\"\n    sm_80: {registers: 3}\n";
        let expected = "# head\nversion: 2  # why \"2\"\nsources:\n  - \"a.cu\" # it's hot\nkernels:\n  \
            - name: \"_\"\n    sm_80: {registers: 1}\n  # above\n  - name: \"a #1\"\n    \
            sm_80: {registers: 2} # beside\n    # below\n  - name: \"b2\" # renamed # no such arch\n    \
            sm_80: {registers: 3} # block style\n# On \"c #2\", which was removed:\n# gone\n# end\n";
        assert_eq!(carried(old, new), expected);
        assert_eq!(carried(&old.replace('\n', "\r\n"), new), expected);
        assert_eq!(carried(expected, new), expected);
    }

    #[test]
    fn both_sides_of_a_conflict_keep_their_comments() {
        let old = "# head\nversion: 2\nkernels:\n  - name: a\n<<<<<<< HEAD\n    sm_80: {registers: 1} # ours\n=======\n    \
            sm_80: {registers: 2} # theirs\n>>>>>>> other\n";
        let new = "version: 2\nkernels:\n  - name: \"a\"\n    sm_80: {registers: 3}\n";
        assert_eq!(
            carried(old, new),
            format!("# head\n{} # ours # theirs\n", new.trim_end())
        );
    }
}
