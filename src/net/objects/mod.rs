//! Map output in an S3-compatible object store.

mod connector;
mod leases;
mod output;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use object_store::Error::{PermissionDenied, Unauthenticated};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};
use output::Folder;

use super::Commit;
use super::buffers::{Buffer, Buffers};
use super::origin::Origin;
use super::protocol::Piece;
use crate::error::{Error, ErrorKind, Result};
use crate::http::runtime::Runtime;
use crate::lock::lock;
use crate::options::{self, Options, S3_ACCESS_KEY, S3_ENDPOINT, S3_SECRET_KEY, S3_URL};
use crate::store::{Committed, ReadFile};
use crate::tracker::ShuffleKey;

/// How many of one request's pieces are read at once.
const PIECES_AT_ONCE: usize = 16;

pub(super) struct Objects {
    url: Option<String>,
    builder: AmazonS3Builder,
    buffers: Buffers,
    leases: leases::Leases,
    buckets: Mutex<HashMap<String, Arc<AmazonS3>>>,
}

impl Objects {
    pub fn new(options: &Options) -> Result<Self> {
        let url = options.text(S3_URL).map(|url| {
            let (bucket, prefix) = split(url).map_err(|why| Error::option(S3_URL.key, why))?;
            Ok(format!("s3://{bucket}/{prefix}").trim_end_matches('/').to_owned())
        });
        Ok(Self {
            url: url.transpose()?,
            builder: builder(options, AmazonS3Builder::from_env)?,
            buffers: Buffers::default(),
            leases: Default::default(),
            buckets: Mutex::default(),
        })
    }

    /// Where this manager's outputs go, if they go to a store.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    fn folder(&self, url: &str, key: ShuffleKey) -> Result<Folder> {
        self.open(url).map(|(store, prefix)| Folder::new(store, &prefix, key))
    }

    /// The bucket and prefix of a URL.
    fn open(&self, url: &str) -> Result<(Arc<AmazonS3>, Path)> {
        let (bucket, prefix) = split(url).map_err(Error::argument)?;
        let mut buckets = lock(&self.buckets);
        if !buckets.contains_key(bucket) {
            let store = self.builder.clone().with_bucket_name(bucket).build().map_err(failed)?;
            buckets.insert(bucket.to_owned(), Arc::new(store));
        }
        Ok((Arc::clone(&buckets[bucket]), prefix))
    }

    /// Uploads a map's output. If its map id was committed before, returns that output, which stands.
    pub fn commit(
        &self,
        runtime: &Runtime,
        commit: &Commit<'_>,
        data: &ReadFile,
        mine: &Committed,
    ) -> Result<Option<Committed>> {
        let folder = self.folder(commit.location, commit.handle.key)?;
        self.with_lease(runtime, commit, || folder.commit(runtime, commit, data, mine))
    }

    /// Reads `pieces` into the reply that a block server would give.
    pub fn fetch(
        &self,
        url: &str,
        key: ShuffleKey,
        pieces: &[Piece],
    ) -> Result<impl Future<Output = Result<Buffer>> + use<>> {
        let folder = self.folder(url, key)?;
        let mut reply = self.buffers.take(Piece::reply_len(pieces));
        let reads = stream::iter(pieces.to_vec()).map(move |piece| folder.clone().read(piece));
        let mut reads = reads.buffered(PIECES_AT_ONCE);
        Ok(async move {
            while let Some(read) = reads.next().await {
                match read {
                    Ok((size, bytes)) => {
                        reply.push(&size.to_be_bytes());
                        reply.push(&bytes);
                    }
                    Err(cause)
                        if cause.is_shortage() || cause.kind() == ErrorKind::InvalidOption =>
                    {
                        return Err(cause);
                    }
                    Err(cause) => {
                        reply.push(&Piece::unreadable(&cause));
                        break;
                    }
                }
            }
            Ok(reply)
        })
    }

    /// Deletes all of a shuffle's objects.
    pub fn remove(&self, runtime: &Runtime, url: &str, key: ShuffleKey) -> Result<()> {
        runtime.spawn(self.folder(url, key)?.remove()).finish()
    }
}

fn failed(cause: object_store::Error) -> Error {
    let message = format_args!("the object store failed: {cause}");
    if let PermissionDenied { .. } | Unauthenticated { .. } = cause {
        // The output may be whole, so this must not count as a loss.
        return Error::option(S3_ACCESS_KEY.key, message);
    }
    let mut causes =
        std::iter::successors(Some(&cause as &dyn std::error::Error), |it| it.source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(of_system) => super::security::refused_certificate(of_system)
            .unwrap_or_else(|| Error::of_system(message, of_system)),
        None => Error::new(ErrorKind::Io, message),
    }
}

/// The bucket and prefix of a URL.
fn split(url: &str) -> Result<(&str, Path), &'static str> {
    let expected = "expected s3://BUCKET or s3://BUCKET/PREFIX";
    let rest = url.strip_prefix("s3://").or(url.strip_prefix("s3a://")).ok_or(expected)?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let prefix =
        Path::parse(prefix).ok().filter(|_| !bucket.is_empty() && bucket.bytes().all(is_plain));
    Ok((bucket, prefix.ok_or(expected)?))
}

/// `environment` gives the `AWS_` variables, which count only if the options have no keys.
fn builder(
    options: &Options,
    environment: impl FnOnce() -> AmazonS3Builder,
) -> Result<AmazonS3Builder> {
    let mut builder = match (options.text(S3_ACCESS_KEY), options.text(S3_SECRET_KEY)) {
        (Some(id), Some(secret)) => {
            AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret)
        }
        (None, None) if !options.is_set(options::S3_SESSION_TOKEN) => environment(),
        _ => {
            let problem = format_args!("it goes with {}, and so does a token", S3_SECRET_KEY.key);
            return Err(Error::option(S3_ACCESS_KEY.key, problem));
        }
    };
    if let Some(token) = options.text(options::S3_SESSION_TOKEN) {
        builder = builder.with_token(token);
    }
    if let Some(region) = options.text(options::S3_REGION) {
        builder = builder.with_region(region);
    }
    if let Some(endpoint) = options.text(S3_ENDPOINT) {
        let origin = Origin::parse(endpoint).map_err(|why| Error::option(S3_ENDPOINT.key, why))?;
        // Under this key it also beats AWS_ENDPOINT_URL_S3. The bucket must then go in the path.
        builder = builder
            .with_config(AmazonS3ConfigKey::S3Endpoint, origin.to_string())
            .with_virtual_hosted_style_request(false)
            .with_allow_http(true);
    }
    let idle_timeout = options.duration(options::NETWORK_TIMEOUT);
    let connecting = AmazonS3ConfigKey::Client(ClientConfigKey::ConnectTimeout);
    builder = builder.with_config(connecting, humantime::format_duration(idle_timeout).to_string());
    let connector =
        connector::Connector { idle_timeout, trusted: super::security::trusted(options)? };
    let wait = options.duration(options::RETRY_WAIT).max(std::time::Duration::from_millis(1));
    let retry = RetryConfig {
        backoff: BackoffConfig { init_backoff: wait, max_backoff: wait, base: 2.0 },
        max_retries: options.number(options::MAX_RETRIES) as usize,
        retry_timeout: std::time::Duration::MAX,
    };
    Ok(builder.with_http_connector(connector).with_retry(retry))
}

#[cfg(test)]
mod tests {
    use AmazonS3ConfigKey::{Region, S3Endpoint, VirtualHostedStyleRequest};

    use super::*;

    #[test]
    fn options_beat_the_environment() {
        let mut options = Options::new();
        options.set(S3_ENDPOINT.key, "http://127.0.0.1:1").unwrap();
        options.set(options::S3_REGION.key, "here").unwrap();
        let keys = [S3Endpoint, Region, VirtualHostedStyleRequest];
        let environment = keys.into_iter().zip(["http://127.0.0.1:2", "there", "true"]).fold(
            AmazonS3Builder::new().with_access_key_id("id").with_secret_access_key("secret"),
            |builder, (key, value)| builder.with_config(key, value),
        );
        let builder = builder(&options, || environment).unwrap();
        let found = keys.map(|key| builder.get_config_value(&key).unwrap());
        assert_eq!(found, ["http://127.0.0.1:1", "here", "false"]);
    }
}
