//! Failures, sorted once, and each protocol's shape for them.

use http::HeaderValue;
use nunatak_auth::AuthError;
use nunatak_catalog::CatalogError;
use nunatak_meta::MetaError;
use nunatak_store::StoreError;
use serde_json::json;

use crate::call::{Response, json_response};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    IllegalArgument,
    Contradictory,
    Unauthenticated,
    Forbidden,
    NoSuchBucket,
    NoSuchNamespace,
    NoSuchTable,
    NoSuchView,
    NoSuchFunction,
    NoSuchPlan,
    NoSuchPlanTask,
    NotFound,
    Exists,
    NotEmpty,
    Conflict,
    NotImplemented,
    Unavailable,
    Internal,
    /// Never a 409 or a 503, after which clients delete files that the table may now need.
    CommitStateUnknown,
}

impl Kind {
    pub(crate) fn is_missing(self) -> bool {
        matches!(self, Self::NoSuchBucket | Self::NoSuchNamespace | Self::NoSuchTable | Self::NotFound)
    }
}

#[derive(Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn not_implemented(what: impl std::fmt::Display) -> Self {
        Self::new(Kind::NotImplemented, format!("{what} is not implemented"))
    }

    /// For a commit route, where even an outage may be the answer to a resend.
    pub fn during_commit(self) -> Self {
        match self.kind {
            Kind::Unavailable | Kind::Internal => Self { kind: Kind::CommitStateUnknown, ..self },
            _ => self,
        }
    }

    /// In the shape of the Iceberg REST specification, which Nunatak's own routes use too.
    pub fn to_rest(&self) -> Response {
        let (status, name) = match self.kind {
            Kind::Invalid => (400, "BadRequestException"),
            Kind::IllegalArgument => (400, "IllegalArgumentException"),
            Kind::Contradictory => (422, "UnprocessableEntityException"),
            Kind::Unauthenticated => (401, "NotAuthorizedException"),
            Kind::Forbidden => (403, "ForbiddenException"),
            Kind::NoSuchBucket => (404, "NoSuchWarehouseException"),
            Kind::NoSuchNamespace => (404, "NoSuchNamespaceException"),
            Kind::NoSuchTable => (404, "NoSuchTableException"),
            Kind::NoSuchView => (404, "NoSuchViewException"),
            Kind::NoSuchFunction => (404, "NoSuchFunctionException"),
            Kind::NoSuchPlan => (404, "NoSuchPlanIdException"),
            Kind::NoSuchPlanTask => (404, "NoSuchPlanTaskException"),
            Kind::NotFound => (404, "NotFoundException"),
            Kind::Exists => (409, "AlreadyExistsException"),
            Kind::NotEmpty => (409, "NamespaceNotEmptyException"),
            Kind::Conflict => (409, "CommitFailedException"),
            Kind::NotImplemented => (501, "NotImplemented"),
            Kind::Unavailable => (503, "ServiceUnavailableException"),
            Kind::Internal => (500, "InternalServerError"),
            Kind::CommitStateUnknown => (500, "CommitStateUnknownException"),
        };
        json_response(status, &json!({ "error": { "message": self.message, "type": name, "code": status } }))
    }

    pub fn to_s3tables(&self) -> Response {
        let (status, name) = match self.kind {
            Kind::Unauthenticated => (403, "ForbiddenException"),
            Kind::Forbidden => (403, "AccessDeniedException"),
            kind if kind.is_missing() => (404, "NotFoundException"),
            Kind::Exists | Kind::NotEmpty | Kind::Conflict => (409, "ConflictException"),
            Kind::NotImplemented => (501, "NotImplemented"),
            Kind::Unavailable => (503, "ServiceUnavailableException"),
            Kind::Internal | Kind::CommitStateUnknown => (500, "InternalServerErrorException"),
            _ => (400, "BadRequestException"),
        };
        let mut response = json_response(status, &json!({ "message": self.message }));
        response.headers_mut().insert("x-amzn-errortype", HeaderValue::from_static(name));
        response
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::InvalidRequest(_) | StoreError::NoSuchKmsKey(_) | StoreError::KeyTooLong => {
                Kind::Invalid
            }
            StoreError::KmsKeyExists(_) => Kind::Exists,
            StoreError::Locked(_) | StoreError::ReadOnly => Kind::Forbidden,
            StoreError::PlaceDown(_) => Kind::Unavailable,
            StoreError::Meta(MetaError::Unavailable(_) | MetaError::Conflict) => Kind::Unavailable,
            _ => Kind::Internal,
        };
        if matches!(kind, Kind::Unavailable | Kind::Internal) {
            tracing::error!(%error, "a request failed in a store");
        }
        Self::new(kind, error.to_string())
    }
}

impl From<CatalogError> for Error {
    fn from(error: CatalogError) -> Self {
        let kind = match error {
            CatalogError::Store(error) => return error.into(),
            CatalogError::NoSuchBucket(_) => Kind::NoSuchBucket,
            CatalogError::NoSuchNamespace(_) => Kind::NoSuchNamespace,
            CatalogError::NoSuchTable(_) => Kind::NoSuchTable,
            CatalogError::NoSuchView(_) => Kind::NoSuchView,
            CatalogError::Exists(_) => Kind::Exists,
            CatalogError::NotEmpty(_) => Kind::NotEmpty,
            CatalogError::Conflict(_) => Kind::Conflict,
            CatalogError::Invalid(_) | CatalogError::MissingFile(_) => Kind::Invalid,
            CatalogError::Forbidden(_) => Kind::Forbidden,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<AuthError> for Error {
    fn from(error: AuthError) -> Self {
        use AuthError::*;
        let kind = match error {
            Meta(error) => return StoreError::from(error).into(),
            MalformedHeader(_) | MalformedQuery(_) | UnknownAccessKey | BadSignature | ClockSkew
            | InvalidToken | ExpiredToken => Kind::Unauthenticated,
            Overloaded => Kind::Unavailable,
            Denied(_) => Kind::Forbidden,
            NotFound(_) => Kind::NotFound,
            Exists(_) => Kind::Exists,
            PayloadMismatch | IncompleteBody(_) | MalformedTrailer | BodyTimeout | BodyTooLarge(_)
            | Invalid(_) => Kind::Invalid,
        };
        Self::new(kind, error.to_string())
    }
}
