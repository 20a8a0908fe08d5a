//! How a call to a store fails.

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// Worth trying again. A write may or may not have happened.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the store cannot be used: {0}")]
    Broken(String),
}

pub type StoreResult<T> = Result<T, StoreError>;
