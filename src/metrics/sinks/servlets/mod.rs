//! The sinks that are asked over HTTP. Nothing listens unless the host gives an address.

mod json;
mod prometheus;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{
    ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Method, Request, Response, StatusCode};

use super::Section;
use crate::error::{Error, Result};
use crate::http::{self, Server, ServerConfig};
use crate::metrics::sources::Sources;
use crate::options::{METRICS_ADDRESS, METRICS_TOKEN, Options};

const PLAIN_TEXT: &str = "text/plain;charset=utf-8";

#[derive(Clone, Copy)]
enum Format {
    Json { sample: bool },
    Prometheus,
}

pub(crate) struct Servlet {
    section: Section,
    /// Without a slash at the end.
    path: String,
    format: Format,
}

impl Servlet {
    pub(crate) fn new(section: &Section, prometheus: bool, others: &[Servlet]) -> Result<Self> {
        let (format, usual_path) = if prometheus {
            (Format::Prometheus, "/metrics/prometheus")
        } else {
            let sample = section.choice("sample", &[("false", false), ("true", true)])?;
            (Format::Json { sample }, "/metrics/json")
        };
        let written = section.get("path").unwrap_or(usual_path);
        if !written.starts_with('/')
            || written.contains(|c: char| !c.is_ascii_graphic() || matches!(c, '?' | '#'))
        {
            return Err(
                section.error("path", format_args!("{written:?} is not a path like {usual_path}"))
            );
        }
        let path = written.trim_end_matches('/').to_owned();
        if let Some(other) = others.iter().find(|other| other.path == path) {
            let culprit = if section.is_default() { &other.section } else { section };
            let (first, second) = (other.section.name(), section.name());
            return Err(culprit.error(
                "path",
                format_args!("the sinks {first:?} and {second:?} both have the path {written}"),
            ));
        }
        Ok(Self { section: section.clone(), path, format })
    }
}

/// Where the servlets are to listen, and the token that they require.
pub(crate) struct Endpoint {
    address: Option<SocketAddr>,
    token: Option<String>,
}

impl Endpoint {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let address = options
            .text(METRICS_ADDRESS)
            .map(|text| http::parse_address(METRICS_ADDRESS.key, text));
        let token = options.text(METRICS_TOKEN).map(str::to_owned);
        if token.as_ref().is_some_and(|token| !token.bytes().all(|b| b.is_ascii_graphic())) {
            return Err(Error::option(
                METRICS_TOKEN.key,
                "a token has only visible ASCII characters",
            ));
        }
        if token.is_some() && address.is_none() {
            let problem =
                format_args!("it is for servlets, but {} is not set", METRICS_ADDRESS.key);
            return Err(Error::option(METRICS_TOKEN.key, problem));
        }
        Ok(Self { address: address.transpose()?, token })
    }

    pub(crate) fn serve(
        &self,
        servlets: Vec<Servlet>,
        sources: &Sources,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Server>> {
        let Some(address) = self.address else {
            let unserved = servlets.iter().filter(|servlet| !servlet.section.is_default());
            let message = format!("not served, since {} is not set", METRICS_ADDRESS.key);
            warnings.extend(unserved.map(|servlet| servlet.section.describe("class", &message)));
            return Ok(None);
        };
        let config = ServerConfig {
            role: "metrics",
            address,
            port_retries: 0,
            max_connections: 64,
            blocking_threads: 2,
            header_timeout: Duration::from_secs(10),
            send_timeout: Duration::from_secs(30),
        };
        let site = Arc::new(Site { servlets, token: self.token.clone(), sources: sources.clone() });
        Server::start(config, move |request| site.clone().answer(request)).map(Some)
    }
}

struct Site {
    servlets: Vec<Servlet>,
    token: Option<String>,
    sources: Sources,
}

impl Site {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<String> {
        if self.token.as_ref().is_some_and(|token| !http::has_token(request.headers(), token)) {
            let mut response = refusal(StatusCode::UNAUTHORIZED);
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return response;
        }
        let path = request.uri().path().trim_end_matches('/');
        let Some(&Servlet { format, .. }) =
            self.servlets.iter().find(|servlet| servlet.path == path)
        else {
            return refusal(StatusCode::NOT_FOUND);
        };
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        // A host's gauges may block.
        let page = tokio::task::spawn_blocking(move || {
            let snapshot = self.sources.snapshot();
            match format {
                Format::Json { sample } => {
                    page("text/json;charset=utf-8", json::render(&snapshot, sample))
                }
                Format::Prometheus => page(PLAIN_TEXT, prometheus::render(&snapshot)),
            }
        });
        page.await.unwrap_or_else(|_| refusal(StatusCode::INTERNAL_SERVER_ERROR))
    }
}

fn page(content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-cache, no-store, must-revalidate"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn refusal(status: StatusCode) -> Response<String> {
    let mut response = page(PLAIN_TEXT, format!("{status}\n"));
    *response.status_mut() = status;
    response
}
