use nunatak_meta::MetaError;

pub type Result<T, E = AuthError> = std::result::Result<T, E>;

/// No message holds a secret, a token or a signature.
#[derive(Debug, thiserror::Error)]
pub enum AuthError {
    #[error("the Authorization header is malformed: {0}")]
    MalformedHeader(&'static str),
    #[error("the presigned URL is malformed: {0}")]
    MalformedQuery(&'static str),
    #[error("the access key does not exist")]
    UnknownAccessKey,
    #[error("the signature does not match; check the secret key and the signing method")]
    BadSignature,
    #[error("the request's time differs from the server's by more than 15 minutes")]
    ClockSkew,
    #[error("{0}")]
    Denied(String),
    #[error("the token is malformed or no longer valid")]
    InvalidToken,
    #[error("the token has expired")]
    ExpiredToken,
    #[error("the body does not match x-amz-content-sha256")]
    PayloadMismatch,
    #[error("the body is incomplete: {0}")]
    IncompleteBody(&'static str),
    #[error("the body's trailer is malformed")]
    MalformedTrailer,
    #[error("the body stopped arriving, or came at under 1,000 bytes a second")]
    BodyTimeout,
    #[error("the server has too much to do; send the request again after a pause")]
    Overloaded,
    #[error("the body is larger than the limit of {0} bytes")]
    BodyTooLarge(usize),
    #[error("{0}")]
    Invalid(String),
    #[error("{0} does not exist")]
    NotFound(String),
    #[error("{0} already exists")]
    Exists(String),
    #[error(transparent)]
    Meta(#[from] MetaError),
}
