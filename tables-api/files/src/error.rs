pub type Result<T, E = FileError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The input breaks the rules of its format. Trying again will not help.
    #[error("malformed file: {0}")]
    Malformed(String),
    /// The input may be valid, but it passes a limit or can't be handled without loss.
    #[error("unsupported: {0}")]
    Unsupported(String),
    /// The rows are sound, but their key could not be computed. They can still be written without it.
    #[error("{0}")]
    Key(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl FileError {
    /// The same kind of error, as trouble with something that a file depends on.
    pub fn within(&self, part: &str) -> Self {
        match self {
            Self::Malformed(cause) => Self::Malformed(format!("{part}: {cause}")),
            Self::Unsupported(cause) => Self::Unsupported(format!("{part}: {cause}")),
            Self::Key(cause) => Self::Key(format!("{part}: {cause}")),
            Self::Io(error) => Self::Io(std::io::Error::other(format!("{part}: {error}"))),
        }
    }
}

pub(crate) fn malformed(cause: impl Into<String>) -> FileError {
    FileError::Malformed(cause.into())
}

pub(crate) fn unsupported(cause: impl Into<String>) -> FileError {
    FileError::Unsupported(cause.into())
}
