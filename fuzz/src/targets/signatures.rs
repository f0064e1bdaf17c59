//! A request as it is on the wire: its signature, and the `aws-chunked` framing of its body.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::executor::block_on;
use http::request::Parts;
use http::{Method, Request};
use http_body::{Body, Frame};
use nunatak_auth::sigv4::Signer;
use nunatak_auth::{AuthError, Directory, KeyPair, Payload, Query, RequestBody, Signature};
use nunatak_meta::engine::MemoryEngine;
use nunatak_meta::{Embedded, Env, SealingKey};

const ACCESS_KEY: &str = "FUZZKEY";
const SECRET_KEY: &str = "fuzz-secret-key";
const HEAD: &str = "PUT http://lake/bucket/a%20key?partNumber=1\r\nhost:lake\r\n";
const CHUNKS: &str = "5\r\nhello\r\n1;a=b\r\n!\r\n0\r\nx-amz-checksum-crc32:mobJYA==\r\n\r\n";

/// Its clock stands still, at 2025-06-15 15:06:40.
static DIRECTORY: LazyLock<Directory> = LazyLock::new(|| {
    let keys = KeyPair { access_key: ACCESS_KEY.into(), secret_key: SECRET_KEY.into() };
    let meta = Arc::new(Embedded::start(MemoryEngine::default()).unwrap());
    Directory::new(meta, &SealingKey([7; 32]), "000000000000", keys, Env::simulated(0).0)
});

/// A body that arrives in pieces of this size.
struct Pieces(Bytes, usize);

impl Body for Pieces {
    type Data = Bytes;
    type Error = AuthError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, AuthError>>> {
        let size = self.0.len().min(self.1);
        Poll::Ready((size > 0).then(|| Ok(Frame::data(self.0.split_to(size)))))
    }
}

fn split(input: &[u8]) -> Option<(Parts, &[u8])> {
    let end = input.windows(4).position(|bytes| bytes == b"\r\n\r\n")?;
    let mut lines = std::str::from_utf8(&input[..end]).ok()?.split("\r\n");
    let (method, target) = lines.next()?.split_once(' ')?;
    let mut request = Request::builder().method(method).uri(target);
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
        request = request.header(name, value);
    }
    Some((request.body(()).ok()?.into_parts().0, &input[end + 4..]))
}

/// The content, if S3 would take the request.
async fn receive(mut request: Parts, body: &[u8], piece: usize) -> Option<Bytes> {
    let query = Query::parse(request.uri.query().unwrap_or_default());
    let payload = match Signature::find(&request, &query).ok()? {
        None => Payload::unsigned(&request.headers).ok()?,
        Some(signature) => {
            let for_others = signature.verify(&DIRECTORY, &request, &query, body).await;
            let for_s3 = signature.verify_s3(&DIRECTORY, &mut request, &query, None).await;
            let is_verified = for_others.is_ok() || for_s3.is_ok();
            assert!(!is_verified || request.method == Method::PUT, "only PUTs were ever signed");
            for_s3.ok()?.1
        }
    };
    RequestBody::new(Pieces(Bytes::copy_from_slice(body), piece), payload).collect(body.len()).await.ok()
}

pub fn run(input: &[u8]) -> bool {
    let Some((request, body)) = split(input) else { return false };
    let whole = block_on(receive(request.clone(), body, usize::MAX));
    assert_eq!(whole, block_on(receive(request, body, 3)), "the content depends on how the body arrives");
    whole.is_some()
}

fn signed(hash: &str, body: &str, token: Option<&str>) -> String {
    let head = format!("{HEAD}x-amz-content-sha256:{hash}\r\n\r\n");
    let (mut request, _) = split(head.as_bytes()).unwrap();
    let signer =
        Signer { access_key: ACCESS_KEY, secret_key: SECRET_KEY, token, region: "us-east-1", service: "s3" };
    signer.sign(&mut request, hash.is_empty().then_some(body.as_bytes()), DIRECTORY.env().now()).unwrap();
    let mut text = HEAD.replace("host:lake\r\n", "");
    for (name, value) in &request.headers {
        text += &format!("{name}:{}\r\n", value.to_str().unwrap());
    }
    text + "\r\n" + body
}

pub fn seeds() -> Vec<Vec<u8>> {
    let zeros = "0".repeat(64);
    let signed_chunks = format!("5;chunk-signature={zeros}\r\nhello\r\n0;chunk-signature={zeros}\r\n\r\n");
    let presigned = format!(
        "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={ACCESS_KEY}%2F20250615%2Fus-east-1%2Fs3%2Faws4_request\
         &X-Amz-Date=20250615T150640Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature={zeros}"
    );
    let seeds = [
        signed("", "hello", None),
        signed("UNSIGNED-PAYLOAD", "hello", Some("e30.AAAA")),
        signed("STREAMING-UNSIGNED-PAYLOAD-TRAILER", CHUNKS, None),
        signed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", &signed_chunks, None),
        format!("{HEAD}x-amz-content-sha256:STREAMING-UNSIGNED-PAYLOAD-TRAILER\r\n\r\n{CHUNKS}"),
        format!("{HEAD}date:Sun, 15 Jun 2025 15:06:40 GMT\r\nauthorization:AWS {ACCESS_KEY}:AAAA\r\n\r\n"),
        format!("GET /bucket/key?{presigned}\r\nhost:lake\r\n\r\n"),
        format!("GET /bucket?acl&AWSAccessKeyId={ACCESS_KEY}&Expires=1750000060&Signature=AAAA\r\n\r\n"),
    ];
    seeds.map(String::into_bytes).into()
}
