//! One HTTP/1.1 connection, with one request at a time.

use std::io::IoSlice;
use std::net::SocketAddr;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use httparse::Status;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::objects::Objects;
use crate::work::{Expected, Request};

const BUFFER_BYTES: usize = 256 << 10;

pub struct Connection {
    address: SocketAddr,
    stream: TcpStream,
    buffer: Vec<u8>,
    unread: Range<usize>,
    document: Vec<u8>,
}

struct Head {
    status: u16,
    /// `None` for a chunked body.
    length: Option<usize>,
    closes: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await.with_context(|| format!("cannot reach {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self { address, stream, buffer: vec![0; BUFFER_BYTES], unread: 0..0, document: Vec::new() })
    }

    pub async fn exchange(&mut self, request: &Request, objects: &Objects) -> Result<()> {
        let mut slices =
            &mut [IoSlice::new(&request.text), IoSlice::new(objects.bytes(&request.content))][..];
        while !slices.is_empty() {
            let sent = self.stream.write_vectored(slices).await?;
            IoSlice::advance_slices(&mut slices, sent);
        }
        let head = self.head().await?;
        match &request.expected {
            Expected::Length(length) => {
                ensure!(head.status == 200, "answered {}", head.status);
                ensure!(head.length == Some(*length), "the object has another length");
            }
            Expected::Content(range) if matches!(head.status, 200 | 206) => {
                let mut left = objects.bytes(range);
                let mut compare = |piece: &[u8]| {
                    left = left.strip_prefix(piece).context("the content came back changed")?;
                    Ok(())
                };
                self.body(&head, &mut compare).await?;
                ensure!(left.is_empty(), "the content came back shorter");
            }
            expected => self.check_document(&head, expected).await?,
        }
        if head.closes {
            *self = Self::open(self.address).await?;
        }
        Ok(())
    }

    async fn check_document(&mut self, head: &Head, expected: &Expected) -> Result<()> {
        let mut document = std::mem::take(&mut self.document);
        document.clear();
        let mut keep = |piece: &[u8]| {
            document.extend_from_slice(piece);
            Ok(())
        };
        self.body(head, &mut keep).await?;
        let start = || String::from_utf8_lossy(&document[..document.len().min(500)]);
        let (200, Expected::Count(text, wanted)) = (head.status, expected) else {
            bail!("answered {}: {}", head.status, start())
        };
        let found = memchr::memmem::find_iter(&document, text).count() as u64;
        ensure!(found == *wanted, "the answer has {found} of {text}, not {wanted}: {}", start());
        self.document = document;
        Ok(())
    }

    async fn fill(&mut self) -> Result<()> {
        self.buffer.copy_within(self.unread.clone(), 0);
        let kept = self.unread.len();
        let read = self.stream.read(&mut self.buffer[kept..]).await?;
        ensure!(read > 0, "the connection ended before the response did");
        self.unread = 0..kept + read;
        Ok(())
    }

    async fn head(&mut self) -> Result<Head> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; 48];
            let mut response = httparse::Response::new(&mut headers);
            if let Status::Complete(bytes) = response.parse(&self.buffer[self.unread.clone()])? {
                self.unread.start += bytes;
                let value = |name: &str| {
                    let header =
                        response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
                    str::from_utf8(header.value).ok()
                };
                return Ok(Head {
                    status: response.code.unwrap_or_default(),
                    length: value("content-length").map(str::parse).transpose()?,
                    closes: value("connection") == Some("close"),
                });
            }
            self.fill().await?;
        }
    }

    async fn body(&mut self, head: &Head, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(length) = head.length {
            return self.pieces(length, take).await;
        }
        loop {
            let size = httparse::parse_chunk_size(&self.buffer[self.unread.clone()]);
            let Status::Complete((bytes, length)) = size.ok().context("a chunk's size is malformed")? else {
                self.fill().await?;
                continue;
            };
            self.unread.start += bytes;
            self.pieces(length as usize, take).await?;
            self.pieces(b"\r\n".len(), &mut |_| Ok(())).await?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    async fn pieces(&mut self, mut length: usize, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        while length > 0 {
            if self.unread.is_empty() {
                self.fill().await?;
            }
            let now = length.min(self.unread.len());
            take(&self.buffer[self.unread.start..][..now])?;
            self.unread.start += now;
            length -= now;
        }
        Ok(())
    }
}
