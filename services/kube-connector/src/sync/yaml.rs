//! Changes what a YAML text says, and keeps its comments, order and layout everywhere else.
//!
//! It splices the text at the parser's positions. A library's editable tree takes time quadratic in the length of a
//! list, and one list may hold thousands of queues.

use std::{collections::HashMap, ops::Range};

use respool_common::Problem;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_saphyr::granit_parser::{self, Event, Parser, StructureStyle};

use super::queues::name;

/// `text` says `before`, and the result says `after`. Items of a list are known by their `name`.
pub fn rewrite(text: &str, before: &Value, after: &Value) -> Result<String, Problem> {
    if text.contains('\r') && !text.contains('\n') {
        return Ok(rewrite(&text.replace('\r', "\n"), before, after)?.replace('\n', "\r"));
    }
    let edit = || {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut editor = Editor { text, newline, splices: Vec::new() };
        editor.edit(&Node::parse(text)?, before, after)?;
        editor.finish()
    };
    // An edit may reach further than meant, as through an anchor, so the result is read back.
    let is_right = |edited: &String| respool_formats::read::<Value>(edited.as_bytes()).is_ok_and(|read| read == *after);
    let remedy = "look for anchors, aliases and merge keys in or above the queues that respool owns";
    edit().filter(is_right).ok_or_else(|| Problem::invalid(format!("cannot edit the queues in place; {remedy}")))
}

/// Where a value stands in the text. A scalar or an alias has no entries.
struct Node {
    span: Range<usize>,
    is_flow: bool,
    entries: Vec<Entry>,
}

/// A mapping's entry from its key, or a list's item from its dash.
struct Entry {
    start: usize,
    key: Option<String>,
    value: Node,
}

type Events<'a, 't> = &'a mut dyn Iterator<Item = (Event<'t>, Range<usize>)>;

impl Node {
    fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false });
        let mut events = std::iter::from_fn(|| {
            let (event, span) = parser.next_event()?.ok()?;
            Some((event, span.byte_range()?))
        });
        let first = events.find(|(event, _)| event.is_node())?;
        Self::read(text, first, &mut events, 0)
    }

    /// `from` is where the text before the node ends: its key, or the item before it.
    fn read<'t>(text: &str, first: (Event<'t>, Range<usize>), events: Events<'_, 't>, mut from: usize) -> Option<Self> {
        let (is_list, is_flow, mut span) = match first {
            (Event::SequenceStart { style, .. }, span) => (true, style == StructureStyle::Flow, span),
            (Event::MappingStart { style, .. }, span) => (false, style == StructureStyle::Flow, span),
            (_, span) => {
                // A block scalar's span takes in the blank lines after it. A missing value has none of its own.
                let written = text[span.clone()].trim_end().len();
                let span = if written == 0 || span.start <= from && text[from..].starts_with(':') {
                    let colon = from + text[from..].find([':', '\n'])? + 1;
                    colon..colon
                } else {
                    span.start..span.start + written
                };
                return Some(Self { span, is_flow: false, entries: Vec::new() });
            }
        };
        let mut entries = Vec::new();
        loop {
            let (event, place) = events.next()?;
            let entry = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    span.end = if is_flow { span.end.max(place.start + 1) } else { from };
                    return Some(Self { span, is_flow, entries });
                }
                _ if is_list => {
                    let start = if is_flow { place.start } else { dash(text, from)? };
                    Entry { start, key: None, value: Self::read(text, (event, place), events, start)? }
                }
                Event::Scalar { value: key, .. } => {
                    let value = Self::read(text, events.next()?, events, place.end)?;
                    Entry { start: place.start, key: Some(key.into()), value }
                }
                _ => return None,
            };
            from = entry.value.span.end;
            entries.push(entry);
        }
    }
}

/// The first dash that begins a line after `from`.
fn dash(text: &str, mut from: usize) -> Option<usize> {
    loop {
        from += text[from..].find('\n')? + 1;
        from = text.len() - text[from..].trim_start_matches(' ').len();
        if text[from..].starts_with('-') {
            return Some(from);
        }
    }
}

struct Editor<'t> {
    text: &'t str,
    newline: &'static str,
    splices: Vec<(Range<usize>, String)>,
}

impl Editor<'_> {
    /// `None` if the node must be written anew, and then nothing has been spliced.
    fn edit(&mut self, node: &Node, before: &Value, after: &Value) -> Option<()> {
        let last = node.entries.last()?;
        // Each entry's old value and its new one, if it stays. What is added is a collection of one entry.
        let (fates, added): (Vec<_>, Vec<_>) = match (before, after) {
            (Value::Object(before), Value::Object(after)) if !after.is_empty() => {
                let fate = |key: &String| {
                    if key == "<<" { (None, Some(&Value::Null)) } else { (before.get(key), after.get(key)) }
                };
                let keys = Vec::from_iter(node.entries.iter().filter_map(|entry| entry.key.as_ref()));
                let added = after.iter().filter(|&(key, value)| !keys.contains(&key) && before.get(key) != Some(value));
                (keys.iter().copied().map(fate).collect(), added.map(|(key, value)| json!({key: value})).collect())
            }
            (Value::Array(before), Value::Array(after)) if !after.is_empty() => {
                let mut unmatched: HashMap<_, _> = after.iter().map(|item| (name(item), item)).collect();
                let fates = before.iter().map(|item| (Some(item), unmatched.remove(&name(item)))).collect();
                let added = after.iter().filter(|item| unmatched.contains_key(&name(item)));
                (fates, added.map(|item| json!([item])).collect())
            }
            _ => return None,
        };
        let mut any_stays = false;
        for (index, (entry, (before, after))) in node.entries.iter().zip(fates).enumerate() {
            match (before, after) {
                (_, None) => self.splices.push((self.removal(node, index, any_stays), String::new())),
                (Some(before), Some(after)) if before != after => self.change(node, entry, before, after),
                _ => {}
            }
            any_stays |= after.is_some();
        }
        let end = if node.is_flow { last.value.span.end } else { self.line_end(last.value.span.end) };
        let mut separator = if node.is_flow && !any_stays { String::new() } else { self.separator(node, last) };
        for entry in added {
            self.splices.push((end..end, separator + &self.written(node, last, &entry)));
            separator = self.separator(node, last);
        }
        Some(())
    }

    fn change(&mut self, node: &Node, entry: &Entry, before: &Value, after: &Value) {
        if self.edit(&entry.value, before, after).is_none() {
            let alone = entry.key.as_ref().map_or_else(|| json!([after]), |key| json!({key: after}));
            self.splices.push((entry.start..entry.value.span.end, self.written(node, entry, &alone)));
        }
    }

    /// An entry with what parts it from its neighbours, and the comment on its last line.
    fn removal(&self, node: &Node, index: usize, follows_one_that_stays: bool) -> Range<usize> {
        let (start, end) = (node.entries[index].start, node.entries[index].value.span.end);
        if node.is_flow && follows_one_that_stays {
            node.entries[index - 1].value.span.end..end
        } else if node.is_flow {
            start..node.entries.get(index + 1).map_or(end, |next| next.start)
        } else {
            self.text[..start].trim_end_matches(' ').strip_suffix(self.newline).map_or(start, str::len)
                ..self.line_end(end)
        }
    }

    /// The one entry of `alone`, to stand in `node` in the column of `like`.
    fn written(&self, node: &Node, like: &Entry, alone: &Value) -> String {
        if node.is_flow {
            let json = serde_json::to_string(&Readable(alone)).expect("its keys are strings");
            json[1..json.len() - 1].to_owned()
        } else {
            respool_formats::to_yaml(&Readable(alone)).trim_end().replace('\n', &self.separator(node, like))
        }
    }

    fn separator(&self, node: &Node, like: &Entry) -> String {
        if node.is_flow {
            return ", ".into();
        }
        let column = self.text[..like.start].chars().rev().take_while(|c| matches!(c, ' ' | '-')).count();
        format!("{}{}", self.newline, " ".repeat(column))
    }

    fn line_end(&self, from: usize) -> usize {
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }

    fn finish(mut self) -> Option<String> {
        // Stable, so that an inner list's new item comes before an outer one's at the same place.
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (range, new) in &self.splices {
            edited.extend([self.text.get(copied..range.start)?, new]);
            copied = range.end;
        }
        Some(edited + &self.text[copied..])
    }
}

/// Writes a queue as people do: its name first, and its children last.
struct Readable<'a>(&'a Value);

impl Serialize for Readable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Readable)),
            Value::Object(fields) => {
                let mut fields = Vec::from_iter(fields.iter().map(|(key, value)| (key, Readable(value))));
                fields.sort_by_key(|(key, value)| (*key != "name", value.0.is_array()));
                serializer.collect_map(fields)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
