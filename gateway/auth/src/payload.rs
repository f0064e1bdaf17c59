//! Reading a request's body while verifying what was signed about it, `aws-chunked` framing included.
//!
//! Data is handed out before the hash that covers it has been seen, so a caller must publish nothing until
//! [`RequestBody::next`] has returned the end.

use bytes::{Buf, Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use ring::digest::{Context, SHA256};

use crate::signature::header;
use crate::sigv4::{CONTENT_HASH, ChunkChain, UNSIGNED};
use crate::{AuthError, Result};

const MAX_LINE_BYTES: usize = 1024;
const MAX_TRAILER_LINES: usize = 16;

/// A body as it arrives. It fails when the client hangs up or stalls, or the server has no room for it.
pub trait WireBody: http_body::Body<Data = Bytes, Error = AuthError> + Send + 'static {}

impl<B: http_body::Body<Data = Bytes, Error = AuthError> + Send + 'static> WireBody for B {}

/// How a body is framed and what must hold for it.
pub struct Payload(Form);

enum Form {
    Plain,
    Hashed(Vec<u8>, Box<Context>),
    Chunked(Box<Chunks>),
}

#[derive(Default)]
struct Chunks {
    chain: Option<ChunkChain>,
    /// The chunk being read: its bytes left, and its hash so far with its claimed signature.
    left: u64,
    signed: Option<(Context, String)>,
    has_started: bool,
}

impl Payload {
    pub fn plain() -> Self {
        Self(Form::Plain)
    }

    /// The payload of a request that has no version 4 signature.
    pub fn unsigned(headers: &HeaderMap) -> Result<Self> {
        Self::declared(header(headers, CONTENT_HASH).unwrap_or(UNSIGNED), None::<fn() -> ChunkChain>)
    }

    pub(crate) fn declared(hash: &str, chain: Option<impl FnOnce() -> ChunkChain>) -> Result<Self> {
        Ok(Self(match (hash, chain) {
            (UNSIGNED, _) => Form::Plain,
            ("STREAMING-UNSIGNED-PAYLOAD-TRAILER", _) => Form::Chunked(Box::default()),
            (
                "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" | "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER",
                Some(chain),
            ) => Form::Chunked(Box::new(Chunks { chain: Some(chain()), ..Chunks::default() })),
            _ => match hex::decode(hash) {
                Ok(hash) if hash.len() == 32 => Form::Hashed(hash, Box::new(Context::new(&SHA256))),
                _ => {
                    return Err(AuthError::Invalid(format!(
                        "{CONTENT_HASH} is neither a SHA-256 nor a known keyword"
                    )));
                }
            },
        }))
    }

    pub fn is_chunked(&self) -> bool {
        matches!(self.0, Form::Chunked(_))
    }
}

struct Wire {
    body: UnsyncBoxBody<Bytes, AuthError>,
    buffered: Bytes,
    has_started: bool,
}

impl Wire {
    /// Returns false at the end of the body.
    async fn fill(&mut self) -> Result<bool> {
        self.has_started = true;
        while self.buffered.is_empty() {
            match self.body.frame().await {
                Some(frame) => self.buffered = frame?.into_data().unwrap_or_default(),
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn take(&mut self, most: u64) -> Result<Option<Bytes>> {
        let has_more = self.fill().await?;
        Ok(has_more.then(|| self.buffered.split_to(most.min(self.buffered.len() as u64) as usize)))
    }

    /// The next line without its ending, or `None` at the end of the body.
    async fn line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') && self.fill().await? {
            line.push(self.buffered.get_u8());
            if line.len() > MAX_LINE_BYTES {
                return Err(AuthError::IncompleteBody("a line of the chunked framing is too long"));
            }
        }
        Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()))
    }
}

pub struct RequestBody {
    wire: Wire,
    form: Form,
    trailers: Vec<(String, String)>,
}

impl RequestBody {
    pub fn new(body: impl WireBody, payload: Payload) -> Self {
        let body = body.boxed_unsync();
        Self {
            wire: Wire { body, buffered: Bytes::new(), has_started: false },
            form: payload.0,
            trailers: Vec::new(),
        }
    }

    /// For a body that has not been read from yet.
    pub fn verify_as(&mut self, payload: Payload) {
        self.form = payload.0;
    }

    /// The next bytes, or `None` once the whole body has been read and verified.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let piece = match &mut self.form {
            Form::Plain => self.wire.take(u64::MAX).await?,
            Form::Hashed(expected, hash) => {
                let piece = self.wire.take(u64::MAX).await?;
                match &piece {
                    Some(piece) => hash.update(piece),
                    None if hash.clone().finish().as_ref() != expected => {
                        return Err(AuthError::PayloadMismatch);
                    }
                    None => {}
                }
                piece
            }
            Form::Chunked(chunks) => {
                let piece = chunks.next(&mut self.wire).await?;
                if piece.is_none() {
                    self.trailers = chunks.trailers(&mut self.wire).await?;
                    self.form = Form::Plain;
                }
                piece
            }
        };
        Ok(piece)
    }

    /// Whether the body has been asked for, which tells a client that sent `Expect` to go ahead.
    pub fn has_started(&self) -> bool {
        self.wire.has_started
    }

    /// Reads the whole body into memory.
    pub async fn collect(&mut self, limit: usize) -> Result<Bytes> {
        if http_body::Body::size_hint(&self.wire.body).lower() > limit as u64 {
            return Err(AuthError::BodyTooLarge(limit));
        }
        let mut whole = BytesMut::new();
        while let Some(piece) = self.next().await? {
            if whole.len() + piece.len() > limit {
                return Err(AuthError::BodyTooLarge(limit));
            }
            whole.extend_from_slice(&piece);
        }
        Ok(whole.freeze())
    }

    /// Reads on without verifying, up to `limit` bytes, so that the connection can be used again after a refusal.
    pub async fn discard(&mut self, mut limit: u64) {
        while limit > 0
            && let Ok(Some(piece)) = self.wire.take(limit).await
        {
            limit -= piece.len() as u64;
        }
    }

    /// A trailer of a chunked body, by its lower-case name, once the body has ended.
    pub fn trailer(&self, name: &str) -> Option<&str> {
        self.trailers.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
    }
}

impl Chunks {
    async fn next(&mut self, wire: &mut Wire) -> Result<Option<Bytes>> {
        let cut_short = || AuthError::IncompleteBody("the last chunk is missing");
        if self.left == 0 {
            if std::mem::replace(&mut self.has_started, true)
                && !wire.line().await?.ok_or_else(cut_short)?.is_empty()
            {
                return Err(AuthError::IncompleteBody("a chunk is longer than its stated size"));
            }
            let line = wire.line().await?.ok_or_else(cut_short)?;
            let (size, extension) = line.split_once(';').unwrap_or((&line, ""));
            self.left = u64::from_str_radix(size, 16)
                .map_err(|_| AuthError::IncompleteBody("a chunk's size is malformed"))?;
            let signature = extension.strip_prefix("chunk-signature=").unwrap_or_default();
            self.signed = self.chain.is_some().then(|| (Context::new(&SHA256), signature.into()));
        }
        let piece =
            if self.left == 0 { None } else { Some(wire.take(self.left).await?.ok_or_else(cut_short)?) };
        if let Some(piece) = &piece {
            self.left -= piece.len() as u64;
            self.signed.iter_mut().for_each(|(hash, _)| hash.update(piece));
        }
        if let (Some(chain), Some((hash, signature))) =
            (&mut self.chain, self.signed.take_if(|_| self.left == 0))
        {
            chain.check_chunk(hash.finish().as_ref(), &signature)?;
        }
        Ok(piece)
    }

    async fn trailers(&mut self, wire: &mut Wire) -> Result<Vec<(String, String)>> {
        let (mut trailers, mut signature) = (Vec::<(String, String)>::new(), String::new());
        for _ in 0..MAX_TRAILER_LINES {
            match wire.line().await? {
                Some(line) if line.is_empty() => {}
                Some(line) => match line.split_once(':').ok_or(AuthError::MalformedTrailer)? {
                    ("x-amz-trailer-signature", value) => signature = value.trim().into(),
                    (name, value) => trailers.push((name.trim().to_ascii_lowercase(), value.trim().into())),
                },
                None => {
                    if let Some(chain) = self.chain.as_mut().filter(|_| !trailers.is_empty()) {
                        let text: Vec<_> =
                            trailers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
                        chain.check_trailer(&text.concat(), &signature)?;
                    }
                    return Ok(trailers);
                }
            }
        }
        Err(AuthError::MalformedTrailer)
    }
}
