//! A YAML or JSON document as a tree of values that know their lines.
//!
//! Scalars stay text until a type asks for them, so `name: 007` is a name and `cpu: 0.1` is exact.

pub(crate) mod json;
mod mistakes;
mod typed;
mod yaml;

use std::{borrow::Cow, cell::Cell, rc::Rc};

use foldhash::HashSet;
pub(crate) use mistakes::{conclude, nearest};
use respool_common::{
    Mistake, Problem,
    limits::{self, Limit},
};
use smol_str::SmolStr;

/// Each level of pools is two of these, and the reader recurses through them.
const NESTING: Limit = Limit { name: "levels of nesting (a tree may have 32 levels of pools)", most: 100 };
/// No list of ours may be longer.
const ITEMS: Limit = Limit { name: "items in a list, such as tasks in a cluster", most: limits::TASKS.most };
/// Room for the most tasks at thirty keys and values each, and under 3 GiB of memory.
const VALUES: Limit = Limit { name: "values in a document", most: 60_000_000 };

/// It comes with text copied from a web page, looks like a space, and is none to YAML.
const NO_BREAK_SPACE: char = '\u{a0}';

#[derive(Clone)]
pub(crate) struct Node {
    value: Value,
    line: u32,
    anchored: bool,
    mark: Cell<Mark>,
}

/// An alias shares its anchor's lists and maps.
#[derive(Clone)]
enum Value {
    Null,
    /// Unquoted, so it may stand for a number or a boolean.
    Plain(SmolStr),
    Quoted(SmolStr),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

/// The node's line is the key's.
#[derive(Clone)]
struct Entry {
    key: SmolStr,
    node: Node,
}

/// What reading has found out about a node so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unread,
    /// Its key came earlier in the same map.
    Twin,
    Read,
    Wrong,
}

/// Text from UTF-8, or from whatever a byte-order mark names. Every line in it ends in LF or CRLF.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = without_bare_returns(text);
    match text.find(if malformed { char::REPLACEMENT_CHARACTER } else { '\0' }) {
        Some(at) => Err(at_line(1 + text[..at].matches('\n').count(), "this is not UTF-8 text; save it as UTF-8")),
        None => Ok(text),
    }
}

/// YAML and XML end a line at a bare CR, but what counts and quotes lines for a message does not.
fn without_bare_returns(text: Cow<'_, str>) -> Cow<'_, str> {
    let has_one = text.split('\r').skip(1).any(|rest| !rest.starts_with('\n'));
    if has_one { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text }
}

/// The documents in a text, without the empty ones.
pub(crate) fn parse(text: &str) -> Result<Vec<Node>, Problem> {
    if json::starts(text) { Ok(vec![json::parse(text)?]) } else { yaml::parse(text) }
}

pub(crate) fn parse_one(text: &str) -> Result<Node, Problem> {
    let mut documents = parse(text)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(empty()),
        (_, Some(second)) => Err(at_line(second.line(), "a second document starts here; remove the `---` above it")),
    }
}

pub(crate) fn empty() -> Problem {
    Mistake::new("", "the document is empty").into()
}

pub(crate) fn at_line(line: usize, message: impl std::fmt::Display) -> Problem {
    Mistake { line: Some(line), ..Mistake::new("", message) }.into()
}

impl Node {
    fn new(value: Value, line: usize) -> Self {
        Self { value, line: line as u32, anchored: false, mark: Cell::new(Mark::Unread) }
    }

    pub(crate) fn line(&self) -> usize {
        self.line as usize
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            Value::Null | Value::List(_) | Value::Map(_) => None,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    /// Empty unless this is a list.
    pub(crate) fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// For a document that is not read into structs throughout, so that nothing else would notice.
    pub(crate) fn refuse_twin_keys(&self) -> Result<(), Problem> {
        for Entry { key, node } in self.entries() {
            if node.mark.get() == Mark::Twin {
                return Err(at_line(node.line(), format!("{} is given twice; keep one", mistakes::shortened(key))));
            }
            node.refuse_twin_keys()?;
        }
        self.items().iter().try_for_each(Self::refuse_twin_keys)
    }

    /// Removes the top-level keys that are there for an editor, or only to hold anchors.
    pub(crate) fn drop_extensions(&mut self) {
        if let Value::Map(entries) = &mut self.value {
            let kept = entries.iter().filter(|entry| entry.key != "$schema" && !entry.key.starts_with("x-"));
            *entries = kept.cloned().collect();
        }
    }
}

fn mark_twins(entries: &[Entry]) {
    let mut seen = HashSet::default();
    for (index, entry) in entries.iter().enumerate() {
        // Nearly every map is short, and hashing its keys would cost more than comparing them.
        let twin = match entries.len() {
            ..=24 => entries[..index].iter().any(|earlier| earlier.key == entry.key),
            _ => !seen.insert(&entry.key),
        };
        if twin {
            entry.node.mark.set(Mark::Twin);
        }
    }
}
