//! Carries `object_store`'s requests over our own connections, so that one HTTP client is linked.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::IF_NONE_MATCH;
use hyper::{Request, StatusCode, Uri};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use tokio_rustls::rustls::RootCertStore;

use crate::net::origin::Origin;
use crate::net::pool::ConnectionPool;

/// Past the largest index, and so past any reply that is asked for.
const MAX_REPLY: usize = 1 << 30;
/// A store answers slowly but in parallel, so it gets more connections than a block server.
const CONNECTIONS: usize = 64;

#[derive(Debug)]
pub(super) struct Connector {
    pub idle_timeout: Duration,
    pub trusted: Option<RootCertStore>,
}

struct Service(Arc<ConnectionPool>);

impl fmt::Debug for Service {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Service")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // `object_store` sets a short connect timeout for the instance metadata service, which most machines
        // lack.
        let connecting = options.get_config_value(&ClientConfigKey::ConnectTimeout);
        let connecting = connecting.and_then(|time| humantime::parse_duration(&time).ok());
        let Self { idle_timeout, trusted } = self;
        let pool = ConnectionPool::new(
            CONNECTIONS,
            *idle_timeout,
            connecting.unwrap_or(*idle_timeout),
            trusted.clone(),
            false,
        );
        Ok(HttpClient::new(Service(pool)))
    }
}

#[async_trait::async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (mut head, body) = request.into_parts();
        let origin = Origin::of(&head.uri).ok_or_else(|| {
            HttpError::new(HttpErrorKind::Unknown, io::Error::other("the endpoint is not HTTP"))
        })?;
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let is_conditional = head.headers.contains_key(IF_NONE_MATCH);
        let request = Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
        let response = self.0.send(&origin, request, MAX_REPLY).await;
        // Another upload of the object is under way, and may yet fail: it does not exist until a 412 says so.
        let response = response.and_then(|response| match response.status() {
            StatusCode::CONFLICT if is_conditional => {
                Err(io::Error::other("409 Conflict: another upload of the object is under way"))
            }
            _ => Ok(response),
        });
        // This kind is always retried, and every request of ours is safe to repeat.
        let response = response.map_err(|cause| HttpError::new(HttpErrorKind::Request, cause))?;
        Ok(response.map(|body| Bytes::from_owner(body).into()))
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::http::runtime::Runtime;

    #[test]
    fn a_client_gives_up_connecting_when_its_options_say() {
        // With its queue full, a listener ignores further clients.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        rustix::net::listen(&listener, 0).unwrap();
        let address = listener.local_addr().unwrap();
        let _queued = TcpStream::connect(address).unwrap();
        let connector = Connector { idle_timeout: Duration::from_secs(20), trusted: None };
        let options = ClientOptions::new().with_connect_timeout(Duration::from_millis(50));
        let client = connector.connect(&options).unwrap();
        let request = Request::get(format!("http://{address}/")).body(Bytes::new().into()).unwrap();
        let runtime = Runtime::start("test", 1).unwrap();
        let outcome = runtime.spawn(async move { Ok(client.execute(request).await) }).finish();
        let error = outcome.unwrap().unwrap_err().to_string();
        assert!(error.contains("silent for 50ms"), "{error}");
    }
}
