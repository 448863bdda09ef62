//! JSON text into a [`Node`].

use std::fmt;

use respool_common::Problem;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use smol_str::{SmolStr, ToSmolStr};

use super::{Entry, ITEMS, NESTING, Node, VALUES, Value, at_line, mark_twins};

/// Whether the text sets out to be JSON. If so it is held to JSON's grammar, because YAML would give a
/// meaning to some damaged JSON, such as `{"tasks": , ...}`.
pub(crate) fn starts(text: &str) -> bool {
    text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}', '/']))
}

pub(crate) fn broken(error: &serde_json::Error) -> Problem {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    let column = error.column();
    if error.is_eof() {
        return at_line(error.line(), format!("the JSON is cut short at column {column}; send or save it whole"));
    }
    let rules = "JSON has no comments or trailing commas, and its keys and text are in double quotes";
    at_line(error.line(), format!("the JSON is broken at column {column}: {cause}; {rules}"))
}

pub(crate) fn parse(text: &str) -> Result<Node, Problem> {
    let mut builder = Builder { text, counted: 0, line: 1, depth: 0, values: 0, entries: Vec::new(), exceeded: None };
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let root = (&mut builder).deserialize(&mut deserializer).and_then(|root| deserializer.end().map(|()| root));
    root.map_err(|error| builder.exceeded.unwrap_or_else(|| broken(&error)))
}

struct Builder<'t> {
    text: &'t str,
    /// The offset up to which `line` has counted.
    counted: usize,
    line: usize,
    depth: usize,
    values: usize,
    /// Those of every open map, so that each map is allocated once.
    entries: Vec<Entry>,
    exceeded: Option<Problem>,
}

impl Builder<'_> {
    /// Keeps the problem, since serde's error would keep only its text.
    fn within<E: de::Error>(&mut self, limit: Result<(), Problem>) -> Result<(), E> {
        limit.map_err(|problem| E::custom(self.exceeded.insert(problem)))
    }

    fn node<E>(&self, value: Value) -> Result<Node, E> {
        Ok(Node::new(value, self.line))
    }
}

impl<'t> DeserializeSeed<'t> for &mut Builder<'t> {
    type Value = Node;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.values += 1;
        self.within(VALUES.check(self.values).and(NESTING.check(self.depth)))?;
        deserializer.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Builder<'t> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        self.node(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Node, E> {
        self.node(Value::Plain(flag.to_smolstr()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        self.node(Value::Plain(number.to_smolstr()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        self.node(Value::Plain(number.to_smolstr()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        self.node(Value::Plain(number.to_smolstr()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        self.node(Value::Quoted(text.into()))
    }

    /// serde tells no positions, but a borrowed string shows where in the text it lies.
    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Node, E> {
        let offset = text.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text.as_bytes()[self.counted..offset].iter().filter(|&&byte| byte == b'\n').count();
        self.counted = offset + text.len();
        self.node(Value::Quoted(text.into()))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut list: A) -> Result<Node, A::Error> {
        let (line, mut items) = (self.line, Vec::new());
        self.depth += 1;
        while let Some(item) = list.next_element_seed(&mut *self)? {
            items.push(item);
            self.within(ITEMS.check(items.len()))?;
        }
        self.depth -= 1;
        Ok(Node::new(Value::List(items.into()), line))
    }

    fn visit_map<A: MapAccess<'t>>(self, mut map: A) -> Result<Node, A::Error> {
        let start = self.entries.len();
        self.depth += 1;
        while let Some(key) = map.next_key_seed(&mut *self)? {
            let node = Node { line: key.line, ..map.next_value_seed(&mut *self)? };
            self.entries.push(Entry { key: key.text().map(SmolStr::new).unwrap_or_default(), node });
        }
        self.depth -= 1;
        mark_twins(&self.entries[start..]);
        let line = self.entries.get(start).map_or(self.line, |first| first.node.line());
        Ok(Node::new(Value::Map(self.entries.drain(start..).collect()), line))
    }
}
