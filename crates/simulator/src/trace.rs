//! Arrivals and run times, from a CSV file with a line for each task.

use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;
use respool_common::{
    Constraint, Ledger, MOST_MISTAKES, Mistake, Name, Period, Problem, Task, limits, quantity::parse_typed,
};

/// One task of a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Arrival {
    /// Waiting, and without times.
    pub task: Task,
    /// From the start of the simulation.
    pub submit: Duration,
    /// How long it must run to finish.
    pub duration: Duration,
    /// How often it saves its work.
    pub checkpoint: Option<Duration>,
}

const REQUIRED: [&str; 3] = ["pool", "submit", "duration"];
const OPTIONAL: [&str; 11] = [
    "id",
    "job",
    "priority",
    "production",
    "evictable",
    "gang",
    "gang_size",
    "leader",
    "partition",
    "tolerations",
    "checkpoint",
];
const LABEL: &str = "label:";

enum Column {
    Field(&'static str),
    Label(Name),
    Resource(Name),
    /// Headed `#...`, for people.
    Remark,
    /// What a comma at the end of each line makes.
    Nameless,
}

/// Any column that is not a field or a label must be a resource that the cluster knows.
pub fn read(bytes: &[u8], cluster: &Ledger) -> Result<Vec<Arrival>, Problem> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_reader(bytes);
    let at = |line: usize, place: &str, message: String| Mistake { line: Some(line), ..Mistake::new(place, message) };
    let not_text = |line| at(line, "", "this is not UTF-8 text; save the file as \"CSV UTF-8\"".into());
    let headings = reader.headers().map_err(|_| not_text(1))?.clone();
    let columns = columns(&headings, cluster).map_err(|message| at(1, "", message))?;
    let (mut rows, mut ids, mut mistakes) = (Vec::new(), HashSet::default(), Vec::new());
    let mut record = csv::StringRecord::new();
    let (mut line, mut counted) = (1, 0);
    while mistakes.len() < MOST_MISTAKES {
        // The reader's own count of lines misses a bare CR, and is one short after a CRLF.
        let read = reader.position().byte() as usize;
        let start = read + bytes[read..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        line +=
            (counted..start).filter(|&at| b"\r\n".contains(&bytes[at]) && !bytes[at..].starts_with(b"\r\n")).count();
        counted = start;
        if !reader.read_record(&mut record).map_err(|_| not_text(line))? {
            break;
        }
        if record.iter().all(str::is_empty) {
            continue;
        } else if record.len() != columns.len() {
            mistakes.push(at(line, "", format!("there are {} values under {} headings", record.len(), columns.len())));
            continue;
        }
        limits::TASKS.check(rows.len() + 1)?;
        let mut row = Row::new(line);
        for ((column, heading), text) in columns.iter().zip(&headings).zip(&record) {
            if let Err(problem) = row.set(column, text) {
                mistakes.push(at(line, heading, problem.detail));
            }
        }
        let task = &row.arrival.task;
        if !ids.insert(task.id.clone()) {
            mistakes.push(at(line, "id", format!("task {} is listed twice", task.id)));
        } else if task.gang.is_none() && task.gang_size > Some(1) {
            mistakes.push(at(line, "gang_size", "there is a gang_size but no gang; name its gang".into()));
        } else if rows.first().is_some_and(|first: &Row| first.date.is_some() != row.date.is_some())
            && mistakes.is_empty()
        {
            mistakes.push(at(line, "submit", "some times are dates and some are not; use one form throughout".into()));
        }
        rows.push(row);
    }
    Problem::unless_empty(mistakes)?;
    let first = rows.iter().filter_map(|row| row.date).min();
    let since_first = |row: &Row| row.date.zip(first).map(|(date, first)| date.duration_since(first).unsigned_abs());
    Ok(rows
        .into_iter()
        .map(|row| Arrival { submit: since_first(&row).unwrap_or(row.arrival.submit), ..row.arrival })
        .collect())
}

fn columns(headings: &csv::StringRecord, cluster: &Ledger) -> Result<Vec<Column>, String> {
    let field = |heading: &str| {
        let heading = heading.replace([' ', '-'], "_");
        REQUIRED.into_iter().chain(OPTIONAL).find(|field| field.eq_ignore_ascii_case(&heading))
    };
    let resource = |heading: &str| {
        let loosely = || cluster.kinds().find(|(_, name)| name.eq_ignore_ascii_case(heading)).map(|(kind, _)| kind);
        cluster.find_kind(heading).or_else(loosely).map(|kind| cluster.kind_name(kind))
    };
    if let Some(missing) =
        REQUIRED.into_iter().find(|&name| headings.iter().all(|heading| field(heading) != Some(name)))
    {
        let first = String::from_iter(headings.iter().next().unwrap_or_default().chars().take(40));
        return Err(format!(
            "there is no column {missing}; the first line must name the columns, with commas between them, and it starts with {first:?}"
        ));
    }
    let mut seen = HashSet::default();
    let column = |heading: &str| {
        if heading.is_empty() {
            Ok(Column::Nameless)
        } else if heading.starts_with('#') {
            Ok(Column::Remark)
        } else if !seen.insert(field(heading).or(resource(heading).map(Name::as_str)).unwrap_or(heading).to_owned()) {
            Err(format!("there are two columns {heading}; keep one"))
        } else if let Some(field) = field(heading) {
            Ok(Column::Field(field))
        } else if let Some(label) = heading.strip_prefix(LABEL) {
            label.trim().parse().map(Column::Label).map_err(|_| format!("name the label after {LABEL}"))
        } else {
            let resources = Vec::from_iter(cluster.kinds().map(|(_, name)| name.as_str())).join(", ");
            resource(heading).cloned().map(Column::Resource).ok_or(format!(
                "the column {heading:?} is neither a resource of this cluster ({resources}), {LABEL}NAME, nor one of {}; \
                 to have it ignored, start its heading with #",
                [&REQUIRED[..], &OPTIONAL].concat().join(", ")
            ))
        }
    };
    headings.iter().map(column).collect()
}

struct Row {
    arrival: Arrival,
    date: Option<Timestamp>,
}

impl Row {
    fn new(line: usize) -> Self {
        let id = format!("line {line}").parse().expect("a word and a number make a name");
        let task = Task::new(id, None, Default::default());
        Self {
            arrival: Arrival { task, submit: Duration::ZERO, duration: Duration::ZERO, checkpoint: None },
            date: None,
        }
    }

    fn set(&mut self, column: &Column, text: &str) -> Result<(), Problem> {
        let task = &mut self.arrival.task;
        let list = || text.split('|').map(str::trim);
        match column {
            Column::Field(field) if text.is_empty() && REQUIRED.contains(field) => {
                return Err(Problem::invalid("every task needs a value here"));
            }
            _ if text.is_empty() => {}
            Column::Remark => {}
            Column::Nameless => return Err(Problem::invalid(format!("{text:?} is in a column without a heading"))),
            Column::Resource(name) => task.request.add(name, parse_typed(name, text, limits::MOST_REPORTED)?),
            Column::Label(label) => {
                task.constraints.push(Constraint {
                    one_of: Some(list().map(Into::into).collect()),
                    ..Constraint::on(label.clone())
                });
            }
            Column::Field(field) => match *field {
                "id" => task.id = text.parse()?,
                "pool" => task.pool = Some(format!("/{}", text.trim_start_matches('/')).parse()?),
                "job" => task.job = Some(text.parse()?),
                "gang" => task.gang = Some(text.parse()?),
                "partition" => task.partition = text.parse()?,
                "tolerations" => task.tolerations = list().map(str::parse).collect::<Result<_, _>>()?,
                "priority" => task.priority = whole(text)?,
                "gang_size" => task.gang_size = Some(whole(text)?),
                "production" => task.production = flag(text)?,
                "evictable" => task.evictable = flag(text)?,
                "leader" => task.leader = flag(text)?,
                "duration" => self.arrival.duration = length(text)?,
                "checkpoint" => self.arrival.checkpoint = Some(length(text)?).filter(|every| !every.is_zero()),
                _ if text.contains(':') => self.date = Some(date(text)?),
                _ => self.arrival.submit = length(text)?,
            },
        }
        Ok(())
    }
}

fn whole<T: std::str::FromStr>(text: &str) -> Result<T, Problem> {
    text.strip_suffix(".0")
        .unwrap_or(text)
        .parse()
        .map_err(|_| Problem::invalid(format!("{text:?} is not a whole number in range")))
}

fn flag(text: &str) -> Result<bool, Problem> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(Problem::invalid(format!("{text:?} is neither true nor false"))),
    }
}

/// Seconds, or a number with a unit.
fn length(text: &str) -> Result<Duration, Problem> {
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|&length| length <= Period::LONGEST.0)
            .ok_or_else(|| Problem::invalid(format!("{text} is not between 0 seconds and 100 years"))),
        Err(_) => text.parse().map(|period: Period| period.0),
    }
}

/// Only differences between dates matter, so one without a zone is read as UTC.
fn date(text: &str) -> Result<Timestamp, Problem> {
    text.parse().or_else(|_| format!("{text}Z").parse()).map_err(|_| {
        Problem::invalid(format!(
            "{text:?} is not a time; give seconds from the start, or a date such as 2026-01-01T12:00:00Z"
        ))
    })
}
