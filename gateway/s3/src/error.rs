//! Every failure in S3's own codes.

use std::borrow::Cow;

use http::{HeaderMap, StatusCode};
use nunatak_auth::AuthError;
use nunatak_meta::MetaError;
use nunatak_store::StoreError;
use s3s::{S3Error, S3ErrorCode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Error {
    pub status: StatusCode,
    pub code: Cow<'static, str>,
    pub message: String,
    pub headers: Option<Box<HeaderMap>>,
}

impl Error {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, code: code.into(), message: message.into(), headers: None }
    }

    pub fn argument(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidArgument", message)
    }

    pub fn request(message: impl Into<String>) -> Self {
        Self::new(400, "InvalidRequest", message)
    }

    pub fn malformed_xml(message: impl Into<String>) -> Self {
        Self::new(400, "MalformedXML", message)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(403, "AccessDenied", message)
    }

    pub fn not_implemented(what: impl std::fmt::Display) -> Self {
        Self::new(501, "NotImplemented", format!("{what} is not implemented"))
    }

    pub fn with_headers(self, headers: HeaderMap) -> Self {
        Self { headers: Some(Box::new(headers)), ..self }
    }
}

impl From<Error> for S3Error {
    fn from(error: Error) -> Self {
        let mut converted =
            S3Error::with_message(S3ErrorCode::Custom(error.code.into_owned().into()), error.message);
        converted.set_status_code(error.status);
        if let Some(headers) = error.headers {
            converted.set_headers(*headers);
        }
        converted
    }
}

impl From<MetaError> for Error {
    fn from(error: MetaError) -> Self {
        tracing::error!(%error, "a request failed in the metadata store");
        let (status, code) = match error {
            MetaError::Conflict => (503, "SlowDown"),
            MetaError::Unavailable(_) => (503, "ServiceUnavailable"),
            MetaError::OutcomeUnknown(_) | MetaError::Damaged(_) => (500, "InternalError"),
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        use StoreError::*;
        let (status, code) = match error {
            Meta(error) => return error.into(),
            NoSuchBucket => (404, "NoSuchBucket"),
            BucketExists => (409, "BucketAlreadyExists"),
            BucketNotEmpty => (409, "BucketNotEmpty"),
            InvalidBucketName => (400, "InvalidBucketName"),
            NoSuchKey => (404, "NoSuchKey"),
            KeyTooLong => (400, "KeyTooLongError"),
            NoSuchVersion => (404, "NoSuchVersion"),
            DeleteMarker(_) => (405, "MethodNotAllowed"),
            NoSuchUpload => (404, "NoSuchUpload"),
            InvalidPart(_) => (400, "InvalidPart"),
            InvalidPartOrder => (400, "InvalidPartOrder"),
            PartTooSmall(_) => (400, "EntityTooSmall"),
            TooLarge(_) => (400, "EntityTooLarge"),
            BadDigest(_) => (400, "BadDigest"),
            InvalidRequest(_) | CustomerKeyMissing | KmsKeyExists(_) => (400, "InvalidRequest"),
            CustomerKeyWrong | RestoreDays => (400, "InvalidArgument"),
            PreconditionFailed => (412, "PreconditionFailed"),
            Archived | NotArchived => (403, "InvalidObjectState"),
            RestoreInProgress => (409, "RestoreAlreadyInProgress"),
            PlaceDown(_) => (503, "ServiceUnavailable"),
            Locked(_) | LiveFile(_) | ReadOnly => (403, "AccessDenied"),
            NoSuchKmsKey(_) => (400, "KMS.NotFoundException"),
            SourceGone => (503, "SlowDown"),
            Disk(_) if error.is_disk_full() => (507, "InsufficientStorage"),
            Damaged(_) | Disk(_) => {
                tracing::error!(%error, "a request failed in the object store");
                (500, "InternalError")
            }
        };
        Self::new(status, code, error.to_string())
    }
}

impl From<AuthError> for Error {
    fn from(error: AuthError) -> Self {
        use AuthError::*;
        let (status, code) = match error {
            Meta(error) => return error.into(),
            MalformedHeader(_) => (400, "AuthorizationHeaderMalformed"),
            MalformedQuery(_) => (400, "AuthorizationQueryParametersError"),
            UnknownAccessKey => (403, "InvalidAccessKeyId"),
            BadSignature => (403, "SignatureDoesNotMatch"),
            ClockSkew => (403, "RequestTimeTooSkewed"),
            Denied(_) => (403, "AccessDenied"),
            InvalidToken => (400, "InvalidToken"),
            ExpiredToken => (400, "ExpiredToken"),
            PayloadMismatch => (400, "XAmzContentSHA256Mismatch"),
            IncompleteBody(_) => (400, "IncompleteBody"),
            MalformedTrailer => (400, "MalformedTrailerError"),
            BodyTimeout => (400, "RequestTimeout"),
            Overloaded => (503, "SlowDown"),
            BodyTooLarge(_) => (400, "MaxMessageLengthExceeded"),
            Invalid(_) | NotFound(_) | Exists(_) => (400, "InvalidArgument"),
        };
        Self::new(status, code, error.to_string())
    }
}
