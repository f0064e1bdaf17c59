//! The one port: connections, TLS, HTTP/1.1 and HTTP/2, and the graceful stop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use nunatak_auth::Connection;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::empty_continue::EmptyContinue;
use super::overload::{Hangup, Limits, connections_that_fit};
use super::router::Router;
use crate::settings::Tls;

/// Bounds the headers of a request, and what a connection reads at once.
const BUFFER_BYTES: usize = 128 << 10;
/// Where connections beyond the limit wait.
const BACKLOG: i32 = 4096;
const MAX_HEADERS: usize = 512;
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    limits: Limits,
}

fn acceptor(Tls { cert, key }: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.with_context(|| format!("cannot read certificates from {}", cert.display()))?;
    ensure!(!chain.is_empty(), "{} holds no certificate in PEM form", cert.display());
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key from {}", key.display()))?;
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the other provider is a second crypto library"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .with_context(|| format!("{} and {} do not belong together", cert.display(), key.display()))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

impl Listener {
    pub async fn bind(address: &str, tls: Option<&Tls>, limits: Limits) -> Result<Self> {
        let tls = tls.map(acceptor).transpose()?;
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let options = SockRef::from(&socket);
        options.listen(BACKLOG)?;
        // Accepted connections inherit it, and the kernel ends those whose client takes nothing for so long.
        #[cfg(target_os = "linux")]
        options.set_tcp_user_timeout(Some(limits.stall))?;
        Ok(Self { socket, tls, limits })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.socket.local_addr()?)
    }

    /// Serves until `stop` resolves, then lets the requests in flight finish.
    pub async fn serve(self, router: Arc<Router>, stop: impl Future<Output = ()>) {
        let room = Arc::new(Semaphore::new(connections_that_fit(self.limits.connections)));
        let (graceful, idle) = (GracefulShutdown::new(), self.limits.stall * 2);
        let (stopping, is_stopping) = tokio::sync::watch::channel(());
        let accepting = async {
            while let Ok(permit) = room.clone().acquire_owned().await {
                match self.socket.accept().await {
                    Ok((stream, peer)) => {
                        let peer =
                            Peer { router: router.clone(), watcher: graceful.watcher(), address: peer, idle };
                        let (tls, mut is_stopping) = (self.tls.clone(), is_stopping.clone());
                        tokio::spawn(async move {
                            // A connection that has said nothing must neither stay for ever nor delay a stop.
                            tokio::select! {
                                Ok(Ok(())) = timeout(idle, stream.readable()) => peer.open(stream, tls).await,
                                _ = timeout(idle, is_stopping.changed()) => {}
                            }
                            drop(permit);
                        });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a connection was not accepted");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accepting => {}
            () = stop => {}
        }
        drop((self.socket, stopping));
        if timeout(STOP_TIMEOUT, graceful.shutdown()).await.is_err() {
            tracing::warn!("requests were still running at the stop, and were cut off");
        }
    }
}

struct Peer {
    router: Arc<Router>,
    watcher: Watcher,
    address: SocketAddr,
    /// The wait for a request's headers, and so for an idle connection. By default longer than the SDKs keep one.
    idle: Duration,
}

impl Peer {
    async fn open(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        // Without this a small response can wait 40 ms for a delayed acknowledgement.
        let _ = stream.set_nodelay(true);
        match tls {
            None => self.serve(stream, false).await,
            Some(tls) => match timeout(self.idle, tls.accept(stream)).await {
                Ok(Ok(stream)) => Box::pin(self.serve(stream, true)).await,
                _ => tracing::debug!(peer = %self.address, "a TLS handshake failed"),
            },
        }
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, is_tls: bool) {
        let (stream, owed) = EmptyContinue::wrap(stream);
        let (router, connection) = (self.router, Connection { peer: self.address.ip(), is_tls });
        let hangup = Hangup::default();
        let has_asked = Arc::new(AtomicBool::new(false));
        let (for_streams, asked) = (hangup.clone(), has_asked.clone());
        let service = tower::service_fn(move |request: http::Request<_>| {
            asked.store(true, Relaxed);
            owed.note(&request);
            let hangup = (request.version() == http::Version::HTTP_2).then(|| for_streams.clone());
            router.clone().handle(request, connection, hangup).map(Ok::<_, Infallible>)
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle)
            .max_headers(MAX_HEADERS)
            .max_buf_size(BUFFER_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(self.idle)
            .max_header_list_size(64 << 10);
        let served = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
        // hyper has no timeout while the first bytes could still be those of HTTP/2.
        let is_speaking = tokio::time::sleep(self.idle).map(|()| has_asked.load(Relaxed));
        let outcome = tokio::select! {
            outcome = self.watcher.watch(served.into_owned()) => outcome,
            () = hangup.notified() => Err("the client stopped reading a stream".into()),
            false = is_speaking => Err("the client sent no request".into()),
        };
        if let Err(error) = outcome {
            tracing::debug!(peer = %self.address, %error, "a connection ended badly");
        }
    }
}
