//! The REST API from Rust, for the CLI and the connectors.
//!
//! Every failure is a [`Problem`]. One that [`Problem::is_transient`] is worth another try; the
//! client never repeats a write by itself.

mod connection;
mod events;
mod previews;
mod routes;

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use respool_common::{Problem, ProblemKind};
use serde::de::DeserializeOwned;

pub use crate::{
    connection::{Connection, read_authorities, save_token},
    events::{EventStream, Notice},
};

/// Long enough to store the largest report that the limits allow.
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Client {
    /// Starts a request to `/v1/<steps>`. Each step is escaped, so a user's text stays one step.
    fn request<'a>(&self, method: Method, steps: impl IntoIterator<Item = &'a str>) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(steps);
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// Sends a request and reads its JSON reply.
    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Problem> {
        self.read(self.send(request.timeout(DEADLINE)).await?).await
    }

    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T, Problem> {
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body)
            .map_err(|error| Problem::internal(format!("{} gave a reply that is not respool's: {error}", self.base)))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Problem> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // What is no problem document came from a proxy, or from another program on that port.
        let kind = match status {
            StatusCode::TOO_MANY_REQUESTS => ProblemKind::Busy,
            status if status.is_server_error() => ProblemKind::Unavailable,
            _ => ProblemKind::Internal,
        };
        Err(self
            .read(response)
            .await
            .unwrap_or_else(|_| Problem::new(kind, format!("{} answered {status}", self.base))))
    }

    fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> Problem {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Problem::unavailable(format!("cannot reach respool at {}: {cause}", self.base))
    }
}
