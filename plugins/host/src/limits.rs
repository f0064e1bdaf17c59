//! What a module may cost.

pub const MODULE_BYTES: usize = 4 << 20;
/// The next five bound the compiler's work, which has no fuel. It grows faster than a function does.
pub const CODE_BYTES: usize = 1 << 20;
pub const FUNCTION_BYTES: usize = 128 << 10;
pub const FUNCTION_LOCALS: usize = 1000;
/// Of functions, and of data segments.
pub const SECTION_ITEMS: usize = 10_000;
/// Of each section but the code, the data and the custom ones.
pub const SECTION_BYTES: usize = 32 << 10;

pub const DECLARATION_BYTES: usize = 64 << 10;
pub const DESCRIPTION_BYTES: usize = 1000;
pub const NAME_BYTES: usize = 48;
pub const PARAMETERS: usize = 16;
pub const VECTORS: usize = 100;

pub const MEMORY_BYTES: usize = 64 << 20;
pub const STACK_BYTES: usize = 256 << 10;
pub const TABLES: usize = 4;
pub const TABLE_ELEMENTS: usize = 10_000;

/// A unit of fuel is about one instruction. Each call into a module gets these three.
pub const FUEL_PER_CALL: u64 = 10_000_000;
pub const FUEL_PER_ROW: u64 = 50_000;
pub const FUEL_PER_BYTE: u64 = 100;

/// What one instance sees.
pub const BATCH_ROWS: usize = 65_536;
pub const BATCH_BYTES: usize = 16 << 20;
/// What one call sees. Small slices reuse the same few pages: a fresh page costs more than its rows do.
pub const SLICE_ROWS: usize = 1024;
pub const SLICE_BYTES: usize = 256 << 10;
pub const ROW_BYTES: usize = 8 << 20;
pub const CONSTANT_BYTES: usize = 64 << 10;
pub const RESULT_BYTES: u32 = 1024;

pub const EXPRESSION_BYTES: usize = 64 << 10;
pub const EVALUATED_ROWS: usize = 100_000;
pub const EVALUATIONS_AT_ONCE: usize = 2;
pub const STORED_MODULES: usize = 1000;
pub const CACHED_MODULES: usize = 32;
