//! Carries `object_store`'s requests over our own connections, so that one HTTP client is linked.

use std::sync::Arc;
use std::{fmt, io};

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Request, Uri};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use crate::net::origin::Origin;
use crate::net::pool::Pool;

/// Past the largest index, and so past any reply that is asked for.
const MAX_REPLY: usize = 1 << 30;

#[derive(Clone)]
pub(super) struct Connector(pub Arc<Pool>);

impl fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait::async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (mut head, body) = request.into_parts();
        let origin = Origin::of(&head.uri).ok_or_else(|| {
            HttpError::new(HttpErrorKind::Unknown, io::Error::other("the endpoint is not HTTP"))
        })?;
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let request = Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
        let response = self.0.send(&origin, request, MAX_REPLY).await;
        // This kind is always retried, and every request of ours is safe to repeat.
        let response = response.map_err(|cause| HttpError::new(HttpErrorKind::Request, cause))?;
        Ok(response.map(|body| Bytes::from_owner(body).into()))
    }
}
