//! WebAssembly partition transforms: the host and the registry.
//!
//! A module is trusted with nothing. It has no imports, each batch gets a fresh instance with limits on fuel
//! and memory, and all that it returns is checked. `docs/plugin-abi.md` gives the interface.

#[cfg(target_endian = "big")]
compile_error!("Arrow buffers are copied as they are into WebAssembly's little-endian memory");

mod bundled;
mod declaration;
mod expression;
mod input;
mod limits;
mod output;
mod plugin;
mod registry;
mod sandbox;
mod shape;
mod values;

use nunatak_meta::MetaError;

pub use declaration::{Declaration, Parameter, ValueType, Vector, check_name};
pub use expression::{Expression, Operand};
pub use plugin::{Argument, Plugin};
pub use registry::{Listed, Plugins};

#[derive(Debug, Clone, thiserror::Error)]
pub enum PluginError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// Something that is there stands in the way, such as a table's pin.
    #[error("{0}")]
    Exists(String),
    /// The module misbehaved, or refused its arguments.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Meta(#[from] MetaError),
}

type Result<T, E = PluginError> = std::result::Result<T, E>;

/// Text from a module or a user, made fit for one line of an error message.
fn excerpt(text: &str) -> String {
    let mut characters = text.chars().map(|character| if character.is_control() { ' ' } else { character });
    let start: String = characters.by_ref().take(300).collect();
    if characters.next().is_some() { start + "..." } else { start }
}
