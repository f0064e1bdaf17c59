//! A compiled module, and calling it.

use std::fmt;
use std::ops::Range;

use arrow_array::ArrayRef;
use serde_json::Value;
use sha2::{Digest, Sha256};
use wasmtime::Module;

use crate::input::{HEADER_BYTES, Input};
use crate::output::Output;
use crate::sandbox::{self, Sandbox};
use crate::{Declaration, PluginError, Result, excerpt, limits, shape, values};

#[derive(Debug, Clone)]
pub enum Argument {
    /// It has exactly its parameter's Arrow type.
    Column(ArrayRef),
    Constant(Value),
}

pub struct Plugin {
    pub sha256: String,
    pub declaration: Declaration,
    /// Of the module, in bytes.
    pub size: usize,
    module: Module,
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({})", self.declaration.name, self.sha256)
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn describe(module: &Module) -> Result<Vec<u8>, String> {
    let mut sandbox = Sandbox::new(module)?;
    let describe = sandbox.function::<(), u32>("nunatak_describe")?;
    let address = sandbox.call(&describe, (), 0)?;
    let text = sandbox.tail(address);
    match text.iter().take(limits::DECLARATION_BYTES + 1).position(|byte| *byte == 0) {
        Some(end) => Ok(text[..end].to_vec()),
        None => Err(format!("its declaration does not end within {} KiB", limits::DECLARATION_BYTES >> 10)),
    }
}

impl Plugin {
    /// Blocks. Checks the module, compiles it and reads its declaration.
    pub fn compile(bytes: &[u8]) -> Result<Self> {
        shape::check(bytes).map_err(PluginError::Invalid)?;
        let module = sandbox::compile(bytes).map_err(PluginError::Invalid)?;
        let json = describe(&module)
            .map_err(|cause| PluginError::Failed(format!("the module failed to describe itself: {cause}")))?;
        Ok(Self { sha256: sha256(bytes), declaration: Declaration::parse(&json)?, size: bytes.len(), module })
    }

    /// Blocks. Gives one value a row, which is null where an argument is null or the transform says so.
    pub fn call(&self, arguments: &[Argument], rows: usize) -> Result<ArrayRef> {
        let failed = |cause: String| {
            PluginError::Failed(format!("the plugin {} failed: {cause}", self.declaration.name))
        };
        let input = Input::new(&self.declaration, arguments, rows)?;
        let mut output = Output::new(self.declaration.result, rows);
        let mut done = 0;
        while done < rows {
            let slices = input.batch(done)?;
            self.run_batch(&input, &slices, &mut output).map_err(failed)?;
            done = slices.last().map_or(rows, |slice| slice.end);
        }
        output.finish(input.nulls.as_ref()).map_err(failed)
    }

    fn run_batch(&self, input: &Input, slices: &[Range<usize>], output: &mut Output) -> Result<(), String> {
        let mut sandbox = Sandbox::new(&self.module)?;
        let allocate = sandbox.function::<u32, u32>("nunatak_alloc")?;
        let apply = sandbox.function::<u32, ()>("nunatak_apply")?;
        let size =
            input.slice_start() + slices.iter().map(|slice| input.slice_size(slice)).max().unwrap_or(0);
        let block = sandbox.call(&allocate, size as u32, size as u64)?;
        if block == 0 || !block.is_multiple_of(8) {
            return Err(format!("nunatak_alloc returned {block}, which is not a positive multiple of 8"));
        }
        input.write_constants(sandbox.write(block, size)?, block);
        for slice in slices {
            input.write_slice(slice, sandbox.write(block, size)?, block);
            let bytes = input.slice_start() + input.slice_size(slice);
            let fuel = slice.len() as u64 * limits::FUEL_PER_ROW + bytes as u64 * limits::FUEL_PER_BYTE;
            let outcome = sandbox.call(&apply, block, fuel);
            let header = sandbox.read(block, HEADER_BYTES)?.as_chunks::<4>().0;
            let [_, _, message, message_size, result @ ..]: [u32; 8] =
                std::array::from_fn(|word| u32::from_le_bytes(header[word]));
            // A module's own words say more than the trap that follows them.
            if message_size > 0 {
                let message = sandbox.read(message, (message_size as usize).min(2000))?;
                return Err(excerpt(&String::from_utf8_lossy(message)));
            }
            outcome?;
            output.append(&sandbox, slice.len(), block + input.validity_start() as u32, result)?;
        }
        Ok(())
    }

    /// Blocks. An array is a column, and anything else a constant. With no column, there is one row.
    pub(crate) fn evaluate(&self, arguments: &[Value]) -> Result<Vec<Value>> {
        let declaration = &self.declaration;
        if arguments.len() != declaration.parameters.len() {
            return Err(declaration.wrong_count(arguments.len()));
        }
        let rows = arguments.iter().filter_map(Value::as_array).map(Vec::len).max().unwrap_or(1);
        if rows > limits::EVALUATED_ROWS {
            return Err(PluginError::Invalid(format!(
                "an evaluation takes up to {} rows",
                limits::EVALUATED_ROWS
            )));
        }
        let mut typed = Vec::new();
        for (parameter, argument) in declaration.parameters.iter().zip(arguments) {
            typed.push(match argument {
                Value::Array(items) => Argument::Column(
                    values::column(parameter.kind, items)
                        .map_err(|cause| declaration.bad_argument(parameter, &cause))?,
                ),
                constant => Argument::Constant(constant.clone()),
            });
        }
        Ok(values::to_json(declaration.result, self.call(&typed, rows)?.as_ref()))
    }

    /// Blocks. Runs the vectors together as columns, and then each alone as constants.
    pub(crate) fn run_vectors(&self) -> Result<()> {
        let Declaration { name, parameters, result, vectors, .. } = &self.declaration;
        let results: Vec<_> = vectors.iter().map(|vector| vector.result.clone()).collect();
        let results = values::column(*result, &results)
            .map_err(|cause| PluginError::Invalid(format!("the result of a test vector {cause}")))?;
        let column = |position: usize| -> Value {
            vectors.iter().map(|vector| vector.arguments[position].clone()).collect()
        };
        let together = self.evaluate(&(0..parameters.len()).map(column).collect::<Vec<_>>())?;
        let expected = values::to_json(*result, results.as_ref());
        for ((vector, expected), together) in vectors.iter().zip(expected).zip(together) {
            let mut outcomes = self.evaluate(&vector.arguments)?.into_iter().chain([together]);
            if let Some(found) = outcomes.find(|found| *found != expected) {
                let [arguments, found, expected] = [Value::from(vector.arguments.clone()), found, expected]
                    .map(|value| excerpt(&value.to_string()));
                return Err(PluginError::Failed(format!(
                    "the plugin {name} fails a test vector: for {arguments} it returns {found}, not {expected}"
                )));
            }
        }
        Ok(())
    }
}
