//! The one error that crosses crates, NATS and HTTP.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProblemKind {
    /// Fix the input.
    Invalid,
    /// Send less.
    TooLarge,
    NotFound,
    /// The request is sound, but the present state forbids it.
    Conflict,
    /// `If-Match` named a revision that is no longer the latest: read again.
    Outdated,
    /// The revision or event asked for is no longer kept: start from the present.
    Gone,
    Unauthenticated,
    Forbidden,
    /// Try again, more slowly.
    Busy,
    /// Try again. A write may or may not have taken effect.
    Unavailable,
    Internal,
}

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub kind: ProblemKind,
    pub detail: String,
    /// Each place in the input that is wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Mistake>,
}

/// One wrong place in a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Mistake {
    /// The way to it from the top, such as `pools[1].limit.memory`. Empty for the whole document.
    pub place: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The cause and the remedy.
    pub message: String,
}

/// Past this many, more mistakes only bury the first ones.
pub const MOST_MISTAKES: usize = 100;

impl Problem {
    pub fn new(kind: ProblemKind, detail: impl fmt::Display) -> Self {
        Self { kind, detail: detail.to_string(), errors: Vec::new() }
    }

    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Invalid, detail)
    }

    pub fn not_found(detail: impl fmt::Display) -> Self {
        Self::new(ProblemKind::NotFound, detail)
    }

    pub fn conflict(detail: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Conflict, detail)
    }

    pub fn unavailable(detail: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Unavailable, detail)
    }

    pub fn internal(detail: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Internal, detail)
    }

    /// Fails if there are any mistakes. `detail` holds the first, for readers that show nothing else.
    pub fn unless_empty(mut errors: Vec<Mistake>) -> Result<(), Self> {
        let detail = match errors.as_slice() {
            [] => return Ok(()),
            [only] => only.to_string(),
            [first, rest @ ..] => format!("{first} (and {} more)", rest.len()),
        };
        errors.truncate(MOST_MISTAKES);
        Err(Self { kind: ProblemKind::Invalid, detail, errors })
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ProblemKind::Busy | ProblemKind::Unavailable)
    }
}

impl Mistake {
    pub fn new(place: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { place: place.to_string(), line: None, message: message.to_string() }
    }
}

impl From<Mistake> for Problem {
    fn from(mistake: Mistake) -> Self {
        Self { kind: ProblemKind::Invalid, detail: mistake.to_string(), errors: vec![mistake] }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)?;
        self.errors.iter().skip(1).try_for_each(|mistake| write!(f, "\n{mistake}"))
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.place.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        f.write_str(&self.message)
    }
}
