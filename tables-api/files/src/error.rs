pub type Result<T, E = FileError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The input breaks the rules of its format. Trying again will not help.
    #[error("malformed file: {0}")]
    Malformed(String),
    /// The input may be valid, but it passes a limit or can't be handled without loss.
    #[error("unsupported: {0}")]
    Unsupported(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) fn malformed(cause: impl Into<String>) -> FileError {
    FileError::Malformed(cause.into())
}

pub(crate) fn unsupported(cause: impl Into<String>) -> FileError {
    FileError::Unsupported(cause.into())
}
