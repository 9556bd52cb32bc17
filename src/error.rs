//! Failures that stop a run. A bad line or file is not one of them: see [`crate::reject`].

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// E2
    #[error("{0}")]
    Dialect(String),
    /// E3
    #[error("{0}")]
    InvalidSchema(String),
    /// E4
    #[error("{0}")]
    Reference(String),
    /// E5
    #[error("{0}")]
    Layout(String),
    /// An option or argument that cannot be used.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the run was stopped")]
    Cancelled,
    #[error("a line does not fit the schema that was inferred from a sample")]
    WrongGuess,
    /// Raised by the embedding program, such as a keyboard interrupt; handed back untouched.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
    #[error("internal error: {0}")]
    Internal(String),
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        match error {
            parquet::errors::ParquetError::External(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => Self::Io(*cause),
                Err(cause) => Self::Io(io::Error::other(cause)),
            },
            other => Self::Io(io::Error::other(other)),
        }
    }
}
