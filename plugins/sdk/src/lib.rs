//! Write a partition transform for Nunatak as one typed function.
//!
//! ```
//! pub fn initial(name: &str) -> Option<&str> {
//!     name.get(..1)
//! }
//!
//! nunatak_transform::export! {
//!     initial(name),
//!     description: "The first letter of a name",
//!     vectors: [("Oslo") => "O", ("") => null],
//! }
//! ```
//!
//! Build it as a `cdylib` for `wasm32-unknown-unknown`. On other targets [`export!`] adds nothing, so the
//! function can be tested like any other.

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod abi;
mod output;
mod types;

pub use output::Output;
pub use types::{Date, Text, Timestamp, Typed};

/// Makes a function the module's transform.
///
/// The names in the brackets are the parameters' as users see them. Their types come from the function:
/// `bool`, `i32`, `i64`, `f64`, `&str`, `&[u8]`, [`Date`] or [`Timestamp`]. It returns an [`Output`], and is
/// not called for a row in which an argument is null.
///
/// The vectors are examples that the server runs before it accepts the module. Their values, and the
/// description, must be valid as JSON too: a date is `"2024-01-31"`, and bytes are hexadecimal text.
#[macro_export]
macro_rules! export {
    (
        $function:ident($($parameter:ident),+ $(,)?),
        description: $description:literal,
        vectors: [$(($first:expr $(, $rest:expr)* $(,)?) => $result:expr),+ $(,)?] $(,)?
    ) => {
        #[cfg(target_arch = "wasm32")]
        #[unsafe(no_mangle)]
        pub extern "C" fn nunatak_describe() -> *const u8 {
            let function = $function;
            $(let $parameter = ::core::marker::PhantomData;)+
            // The closure is never called. It lets the compiler infer every type from the function.
            let result = $crate::abi::result_type(|| function($($crate::abi::some_value($parameter)),+));
            $crate::abi::describe(
                stringify!($function),
                stringify!($description),
                &[$((stringify!($parameter), $crate::abi::parameter_type($parameter))),+],
                result,
                &[$(concat!(
                    "{\"arguments\":[", stringify!($first), $(",", stringify!($rest),)*
                    "],\"result\":", stringify!($result), "}"
                )),+],
            )
        }

        #[cfg(target_arch = "wasm32")]
        #[unsafe(no_mangle)]
        pub extern "C" fn nunatak_alloc(size: usize) -> *mut u8 {
            $crate::abi::allocate(size)
        }

        /// # Safety
        ///
        /// `call` is laid out as the ABI says, for the declared parameters.
        #[cfg(target_arch = "wasm32")]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn nunatak_apply(call: *mut $crate::abi::Call) {
            let function = $function;
            let slice = unsafe { $crate::abi::Slice::open(call) };
            let mut position = 0;
            $(let $parameter = unsafe { slice.next_argument(&mut position) };)+
            slice.fill(move |row| function($(unsafe { $parameter.get(row) }),+));
        }
    };
}
