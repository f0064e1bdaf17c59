//! Calls to the routes for replicas on another server.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use http::Method;
use nunatak_auth::Remote;
use nunatak_auth::sigv4::{ESCAPED, Signer};
use nunatak_catalog::replication::{
    FILE_CHECKSUM, FILE_CHECKSUM_BYTES, HeldFile, Landing, MAX_WHOLE_BYTES, NewFile, Opened, Opening,
};
use nunatak_catalog::{MAX_JSON_TREE_BYTES, TableId, check_json};
use nunatak_meta::Env;
use nunatak_pull::copying::{PullError, Result, failed, quoted, root_cause};
use nunatak_store::{BodyStream, Hasher, StoreError};
use percent_encoding::utf8_percent_encode;
use reqwest::{Body, Client, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;

use crate::Replication;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With no byte going either way.
const MAX_SILENCE: Duration = Duration::from_secs(60);
/// A first landing checks and pins every file of the table.
const MAX_LANDING: Duration = Duration::from_secs(30 * 60);

pub struct Site<'a> {
    client: &'a Client,
    remote: &'a Remote,
    env: &'a Env,
}

/// Secrets go only where the administrator said, so redirects are not followed.
async fn new_client() -> Result<Client> {
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.connect_timeout(CONNECT_TIMEOUT).build().map_err(|error| failed(root_cause(&error)))
}

/// `None` once the checksum has gone out.
type Reading = Option<(BodyStream, Hasher)>;

async fn next_piece(reading: Reading) -> Result<Option<(Bytes, Reading)>, StoreError> {
    let Some((mut pieces, mut hasher)) = reading else { return Ok(None) };
    let Some(piece) = pieces.try_next().await? else {
        return Ok(Some((hasher.finish().digest.into(), None)));
    };
    hasher.update(&piece);
    Ok(Some((piece, Some((pieces, hasher)))))
}

/// A file's bytes, and then their checksum.
pub struct Upload {
    body: Body,
    moved: Arc<Notify>,
}

impl Upload {
    pub fn of(pieces: BodyStream) -> Self {
        let moved = Arc::new(Notify::new());
        let signal = moved.clone();
        let checked = stream::try_unfold(Some((pieces, Hasher::new(FILE_CHECKSUM))), move |reading| {
            signal.notify_one();
            next_piece(reading)
        });
        Self { body: Body::wrap_stream(checked), moved }
    }
}

fn file_route(replica: TableId, path: &str) -> String {
    format!("/{replica}/file?path={}", utf8_percent_encode(path, ESCAPED))
}

async fn silence(moved: &Notify, length: Duration) {
    while tokio::time::timeout(length, moved.notified()).await.is_ok() {}
}

impl<'a> Site<'a> {
    pub async fn of_role(replication: &'a Replication, role: &str) -> Result<Self> {
        let remote = Remote::of_role(&replication.remotes, role);
        let remote =
            remote.ok_or_else(|| failed(format!("the role {role} names no remote of this server")))?;
        let client = replication.client.get_or_try_init(new_client).await?;
        Ok(Self { client, remote, env: replication.catalog.env() })
    }

    /// `route` follows `replicas`. Without `body`, the signature does not cover the one that is sent.
    fn signed(&self, method: Method, route: &str, body: Option<&[u8]>) -> Result<RequestBuilder> {
        let Remote { url, region, keys, .. } = self.remote;
        let url = reqwest::Url::parse(&format!("{url}/_nunatak/v1/replicas{route}")).map_err(failed)?;
        let request = http::Request::builder().method(&method).uri(url.as_str()).body(());
        let (mut parts, ()) = request.map_err(failed)?.into_parts();
        let (access_key, secret_key) = (keys.access_key.as_str(), keys.secret_key.as_str());
        let signer = Signer { access_key, secret_key, token: None, region, service: "nunatak" };
        signer.sign(&mut parts, body, self.env.now()).map_err(failed)?;
        Ok(self.client.request(method, url).headers(parts.headers))
    }

    fn with_json(&self, method: Method, route: &str, body: &impl Serialize) -> Result<RequestBuilder> {
        let body = serde_json::to_vec(body).map_err(failed)?;
        Ok(self.signed(method, route, Some(&body))?.body(body))
    }

    /// Some refusals may no longer hold once the pass has started again.
    fn refusal(&self, status: u16, body: &[u8]) -> PullError {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let cause = reply["error"]["message"].as_str().map_or_else(|| "not as Nunatak does".into(), quoted);
        let message = format!("the remote {} answered {status}: {cause}", self.remote.name);
        if matches!(status, 400 | 404 | 409) { PullError::Gone(message) } else { PullError::Failed(message) }
    }

    fn unreachable(&self, error: reqwest::Error) -> PullError {
        failed(format!("cannot reach the remote {}: {}", self.remote.name, root_cause(&error.without_url())))
    }

    async fn exchange(&self, request: RequestBuilder, moved: &Notify) -> Result<Vec<u8>> {
        let mut response = request.send().await.map_err(|error| self.unreachable(error))?;
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            if body.len() + piece.len() > MAX_WHOLE_BYTES {
                return Err(failed(format!("the remote {} answered with over 256 MiB", self.remote.name)));
            }
            moved.notify_one();
            body.extend_from_slice(&piece);
        }
        if response.status().is_success() {
            return Ok(body);
        }
        check_json(&body, MAX_JSON_TREE_BYTES).map_err(failed)?;
        Err(self.refusal(response.status().as_u16(), &body))
    }

    async fn send(&self, request: RequestBuilder, moved: &Notify, patience: Duration) -> Result<Vec<u8>> {
        tokio::select! {
            reply = self.exchange(request, moved) => reply,
            () = silence(moved, patience) => {
                Err(failed(format!("the remote {} was silent for {} s", self.remote.name, patience.as_secs())))
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T> {
        check_json(reply, MAX_JSON_TREE_BYTES).map_err(failed)?;
        serde_json::from_slice(reply)
            .map_err(|_| failed(format!("the remote {} does not answer as Nunatak does", self.remote.name)))
    }

    pub async fn open(&self, opening: &Opening) -> Result<Opened> {
        let request = self.with_json(Method::POST, "", opening)?;
        self.parse(&self.send(request, &Notify::new(), MAX_SILENCE).await?)
    }

    pub async fn held(&self, replica: TableId, paths: &[String]) -> Result<Vec<Option<HeldFile>>> {
        let request = self.with_json(Method::POST, &format!("/{replica}/held"), &paths)?;
        self.parse(&self.send(request, &Notify::new(), MAX_SILENCE).await?)
    }

    pub async fn read(&self, replica: TableId, path: &str) -> Result<Bytes> {
        let request = self.signed(Method::GET, &file_route(replica, path), Some(&[]))?;
        Ok(self.send(request, &Notify::new(), MAX_SILENCE).await?.into())
    }

    pub async fn write(&self, replica: TableId, file: &NewFile, upload: Upload) -> Result<HeldFile> {
        let (Upload { body, moved }, NewFile { path, size, original, is_encrypted }) = (upload, file);
        let original = original.map(|mark| format!("&original={mark}")).unwrap_or_default();
        let route = format!("{}&size={size}&encrypted={is_encrypted}{original}", file_route(replica, path));
        let length = *size + FILE_CHECKSUM_BYTES as u64;
        let request = self.signed(Method::PUT, &route, None)?.header("content-length", length).body(body);
        self.parse(&self.send(request, &moved, MAX_SILENCE).await?)
    }

    pub async fn land(&self, replica: TableId, landing: &Landing) -> Result<()> {
        let request = self.with_json(Method::PUT, &format!("/{replica}/state"), landing)?;
        self.send(request, &Notify::new(), MAX_LANDING).await.map(drop)
    }
}
