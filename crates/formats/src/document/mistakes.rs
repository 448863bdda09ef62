//! Finding every mistake in a document, and saying where each is and what to do about it.
//!
//! The keys and values that are allowed come from the types themselves, through serde.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fmt::{self, Write},
};

use respool_common::{MOST_MISTAKES, Mistake, Problem};
use serde::de::{self, DeserializeOwned, Expected, Unexpected};
use smol_str::SmolStr;

use super::{
    Entry, Mark, NO_BREAK_SPACE, Node,
    typed::{Pass, Reader},
};

/// Each finds one fault, and not every fault is a mistake to list.
const MOST_PASSES: usize = 5 * MOST_MISTAKES;
/// Enough of a wrong value to know it by.
const MOST_QUOTED: usize = 60;

impl Node {
    /// The value, or every mistake in it.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let (value, mistakes) = self.salvage();
        conclude(value, mistakes)
    }

    /// Every mistake, and the value without the parts that are wrong, if that leaves one.
    pub(crate) fn salvage<T: DeserializeOwned>(&self) -> (Option<T>, Vec<Mistake>) {
        self.read_repeatedly(None)
    }

    /// For another system's files, which may have more keys than we know: the value, and the keys passed over.
    pub(crate) fn read_known<T: DeserializeOwned>(&self) -> Result<(T, BTreeSet<SmolStr>), Problem> {
        let unknown = RefCell::default();
        let (value, mistakes) = self.read_repeatedly(Some(&unknown));
        Ok((conclude(value, mistakes)?, unknown.into_inner()))
    }

    fn read_repeatedly<T: DeserializeOwned>(
        &self,
        unknown: Option<&RefCell<BTreeSet<SmolStr>>>,
    ) -> (Option<T>, Vec<Mistake>) {
        let attempt = |resuming| T::deserialize(Reader { node: self, pass: Pass { resuming, unknown } });
        let mut fault = match attempt(false) {
            Ok(value) => return (Some(value), Vec::new()),
            Err(fault) => fault,
        };
        let mut mistakes = Vec::new();
        for pass in 1..=MOST_PASSES {
            let Details { message, place, line, cause } = *fault.0;
            let only_holds_an_anchor = cause == Cause::Anchor && pass < MOST_PASSES && !place[1..].contains(['.', '[']);
            if cause != Cause::Consequence && !only_holds_an_anchor {
                let place = place.trim_start_matches('.');
                let message = message + &self.owner(place);
                mistakes.push(Mistake { line: line.or(Some(self.line())), ..Mistake::new(place, message) });
            }
            if line.is_none() || mistakes.len() == MOST_MISTAKES {
                return (None, mistakes);
            }
            match attempt(true) {
                Ok(_) => return (attempt(false).ok(), mistakes),
                Err(next) => fault = next,
            }
        }
        (None, mistakes)
    }

    /// Adds lines to the mistakes that a check found in what was read from this document.
    pub(crate) fn locate(&self, problem: Problem) -> Problem {
        let located = problem.errors.iter().filter_map(|mistake| {
            let (place, node) = self.follow(&mistake.place);
            // What the check misses here may be only what was left out as wrong.
            let incomplete = node.entries().iter().any(|entry| entry.node.mark.get() == Mark::Wrong);
            (!incomplete).then(|| Mistake { place, line: Some(node.line()), message: mistake.message.clone() })
        });
        let errors: Vec<_> = located.collect();
        // The detail counts mistakes that are not listed too, so only its start is replaced.
        let detail = match (problem.errors.first(), errors.first()) {
            (Some(before), Some(after)) => problem.detail.replacen(&before.to_string(), &after.to_string(), 1),
            _ => problem.detail,
        };
        Problem { kind: problem.kind, detail, errors }
    }

    /// The node nearest to a place in the value that was read, and that place in the document. They
    /// differ when wrong items were left out.
    fn follow(&self, place: &str) -> (String, &Node) {
        let (mut node, mut followed) = (self, String::new());
        for step in steps(place) {
            if let Ok(index) = step.parse::<usize>() {
                let mut kept = node.items().iter().enumerate().filter(|(_, item)| item.mark.get() != Mark::Wrong);
                let (index, item) = kept.nth(index).unwrap_or((index, node));
                node = item;
                write!(followed, "[{index}]").expect("a string takes any text");
            } else {
                node = node.get(step).unwrap_or(node);
                followed.extend([if followed.is_empty() { "" } else { "." }, step]);
            }
        }
        (followed, node)
    }

    /// Names the pool, task or node that a place is in, since people know those by name and not by number.
    fn owner(&self, place: &str) -> String {
        let (mut node, mut kind, mut owner) = (self, "", String::new());
        let mut steps = steps(place);
        while let (Some(list @ ("pools" | "tasks" | "nodes" | "clusters")), Some(index)) = (steps.next(), steps.next())
        {
            let item = node.get(list).zip(index.parse::<usize>().ok()).and_then(|(list, at)| list.items().get(at));
            let key = if list == "tasks" { "id" } else { "name" };
            let Some((item, name)) = item.and_then(|item| Some((item, item.get(key)?.text()?))) else { break };
            owner.extend([if list == "pools" { "/" } else { "" }, &shortened(name)]);
            (node, kind) = (item, list.trim_end_matches('s'));
        }
        if owner.is_empty() { owner } else { format!(" (in {kind} {owner})") }
    }
}

fn steps(place: &str) -> impl Iterator<Item = &str> {
    place.split(['.', '[', ']']).filter(|step| !step.is_empty())
}

/// The value if there are no mistakes, or else the mistakes in the file's order.
pub(crate) fn conclude<T>(value: Option<T>, mut mistakes: Vec<Mistake>) -> Result<T, Problem> {
    mistakes.sort_by_key(|mistake| mistake.line);
    Problem::unless_empty(mistakes)?;
    value.ok_or_else(|| Problem::invalid("an anchor is used where its value does not fit"))
}

/// The word that `typed` is most likely a slip for.
pub(crate) fn nearest<'w>(typed: &str, words: impl IntoIterator<Item = &'w str>) -> Option<&'w str> {
    let simplify = |word: &str| word.replace(['_', '-', ' '], "").to_lowercase();
    let typed = simplify(&shortened(typed));
    let distances = words.into_iter().map(|word| (strsim::osa_distance(&typed, &simplify(word)), word));
    let near = distances.filter(|(distance, word)| *distance <= word.len().div_ceil(3).min(typed.len() / 2));
    near.min_by_key(|(distance, _)| *distance).map(|(_, word)| word)
}

pub(super) fn shortened(text: &str) -> String {
    let start = text.chars().take(MOST_QUOTED).map(|c| if c.is_control() { ' ' } else { c });
    start.chain(text.chars().nth(MOST_QUOTED).map(|_| '…')).collect()
}

/// One failure of the deserializer. Boxed, since every value's result has room for it.
#[derive(Debug)]
pub(super) struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    /// Grows at its start as the fault returns through maps and lists.
    place: String,
    /// That of the node that took the blame, once one has.
    line: Option<usize>,
    cause: Cause,
}

#[derive(Debug, PartialEq)]
enum Cause {
    Other,
    /// Nothing like any key that is known.
    StrangeKey,
    /// A strange key whose value is an anchor. At the top of a file, that is its purpose.
    Anchor,
    MissingKey(&'static str),
    /// Of a mistake that has been reported.
    Consequence,
}

impl Fault {
    fn new(cause: Cause, message: String) -> Self {
        Self(Box::new(Details { message, place: String::new(), line: None, cause }))
    }

    pub(super) fn at_item(self, index: usize, node: &Node) -> Self {
        self.at(&format!("[{index}]"), node)
    }

    pub(super) fn at_key(mut self, entry: &Entry) -> Self {
        if self.0.line.is_none() && self.0.cause == Cause::StrangeKey && entry.node.anchored {
            self.0.cause = Cause::Anchor;
        }
        self.at(&format!(".{}", shortened(&entry.key)), &entry.node)
    }

    fn at(mut self, step: &str, node: &Node) -> Self {
        if self.0.line.is_none() {
            self.0.line = Some(node.line());
            node.mark.set(Mark::Wrong);
        }
        self.0.place.insert_str(0, step);
        self
    }

    /// A key is not reported as missing if it is there but wrong, or misspelt.
    pub(super) fn in_map(mut self, entries: &[Entry]) -> Self {
        if let Cause::MissingKey(key) = self.0.cause
            && entries.iter().any(|entry| entry.node.mark.get() == Mark::Wrong && nearest(&entry.key, [key]).is_some())
        {
            self.0.cause = Cause::Consequence;
        }
        self
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        // A message may quote a value of any length.
        const MOST_CHARACTERS: usize = 400;
        let mut message = message.to_string();
        if let Some((cut, _)) = message.char_indices().nth(MOST_CHARACTERS) {
            let tail = message.ceil_char_boundary(message.len() - MOST_CHARACTERS / 2);
            message.replace_range(message.floor_char_boundary(cut / 4).min(tail)..tail, "…");
        }
        Self::new(Cause::Other, message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => {
                return Self::custom(format!("the value is missing; remove the key, or give {expected}"));
            }
            Unexpected::Str(text) => format!("{:?}", shortened(text)),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "keys with values".to_owned(),
            other => other.to_string(),
        };
        Self::custom(format!("found {found}, but this takes {expected}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let key = shortened(key);
        if key.contains(NO_BREAK_SPACE) {
            return Self::custom(format!("unknown key `{key}`; replace the no-break spaces in it with plain ones"));
        }
        if let Some((before, after)) = key.split_once(':').filter(|(before, _)| known.contains(before)) {
            return Self::custom(format!("unknown key `{key}`; put a space after the colon: `{before}: {after}`"));
        }
        match nearest(&key, known.iter().copied()) {
            Some(meant) => Self::custom(format!("unknown key `{key}`; did you mean `{meant}`?")),
            None => {
                Self::new(Cause::StrangeKey, format!("unknown key `{key}`; the keys here are {}", known.join(", ")))
            }
        }
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        let word = shortened(word);
        Self::custom(match nearest(&word, known.iter().copied()) {
            Some(meant) => format!("unknown value `{word}`; did you mean `{meant}`?"),
            None => format!("unknown value `{word}`; use one of {}", known.join(", ")),
        })
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(Cause::MissingKey(key), format!("the key `{key}` is missing; add it"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Fault {}
